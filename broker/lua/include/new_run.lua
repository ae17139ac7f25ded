-- Stores a NewRun (schemas/commit.py) and queues its first step.
--@include lanes
local function create_run(new)
  local head = key.head(new.run)
  redis.call('HSET', head, 'state', new.state, 'version', 1, 'agent', new.agent, 'tenant', new.tenant,
    'held', new.held, 'watchers', new.watcher or '')
  redis.call('ZADD', key.runs, 0, new.run)
  redis.call('ZADD', key.runs_of(new.tenant), 0, new.run)
  enqueue(new.first)
end
