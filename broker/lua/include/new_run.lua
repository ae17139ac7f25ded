-- Stores a NewRun (schemas/commit.py) and queues its first step, unless another run has its session.
--@include lanes
--@include listings
local function create_run(new)
  local head = key.head(new.run)
  redis.call('HSET', head, 'state', attached(new.state), 'version', 1, 'agent', new.agent, 'tenant', new.tenant,
    'held', attached(new.held), 'watchers', new.watcher or '', 'awaits', cjson.encode(new.first),
    'scopes', new.listing.scopes, 'listed', list_run(new.run, new.listing, new.listing.scopes, new.agent))
  watch_over(new.run)
  if new.session and redis.call('RPUSH', key.session_queue(new.session), new.run) > 1 then
    redis.call('HSET', head, 'first', cjson.encode(new.first))
    add_to(key.queued, new.tenant, 1)
  else
    enqueue(new.first)
  end
end
