-- Stores a NewRun (schemas/commit.py) and queues its first step, unless another run has its session.
--@include hand_over
--@include listings
local function refuse_run(new)
  local holder = new.session and new.on_busy == 'reject' and redis.call('LINDEX', key.session_queue(new.session), 0)
  if holder then return { 'busy', holder } end
  local max_queued = new.first.tenant and settings_of(new.tenant).max_queued
  if max_queued and value_of(key.queued, new.tenant) >= max_queued then return { 'full', whole(max_queued) } end
end

local function queue_first(new)
  if new.session and redis.call('RPUSH', key.session_queue(new.session), new.run) > 1 then
    redis.call('HSET', key.head(new.run), 'first', cjson.encode(new.first))
    add_to(key.queued, new.tenant, 1)
  elseif not hand_to_idle_lane(new.first) then
    enqueue(new.first)
  end
end

local function create_run(new)
  local head = key.head(new.run)
  redis.call('HSET', head, 'state', attached(new.state), 'version', 1, 'agent', new.agent, 'tenant', new.tenant,
    'held', attached(new.held), 'watchers', new.watcher or '', 'awaits', cjson.encode(new.first),
    'scopes', new.listing.scopes, 'listed', list_run(new.run, new.listing, new.listing.scopes, new.agent))
  watch_over(new.run)
  queue_first(new)
end
