-- Stores a NewRun (schemas/commit.py) and queues its first step, unless another run has its session.
--@include lanes
local function create_run(new)
  local head = key.head(new.run)
  redis.call('HSET', head, 'state', new.state, 'version', 1, 'agent', new.agent, 'tenant', new.tenant,
    'held', new.held, 'watchers', new.watcher or '', 'awaits', cjson.encode(new.first))
  watch_over(new.run)
  redis.call('ZADD', key.runs, 0, new.run)
  redis.call('ZADD', key.runs_of(new.tenant), 0, new.run)
  if new.session and redis.call('RPUSH', key.session_queue(new.session), new.run) > 1 then
    redis.call('HSET', head, 'first', cjson.encode(new.first))
    add_to(key.queued, new.tenant, 1)
  else
    enqueue(new.first)
  end
end
