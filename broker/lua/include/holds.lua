-- Steps that would call a model wait in a line while their tenant's quota is used up; see actors/runtime/holding.py.
--@include waiters
local function hold_timer(tenant) return '{"release":' .. cjson.encode(tenant) .. '}' end

-- Wakes the line if what holds it is no longer what its runs were told. Those that are still held come back.
local function review_hold(tenant)
  local told, hold = redis.call('HGET', key.held, tenant), hold_of(tenant)
  if told and told ~= hold then
    redis.call('HDEL', key.held, tenant)
    redis.call('ZREM', key.timers, hold_timer(tenant))
    wake_all(held_line(tenant))
  end
  return hold
end

local function join_held_line(entry, run, hold)
  redis.call('HDEL', key.head(run), 'waits_in') -- at the front it would be woken again in place of those behind it
  wait_for(held_line(entry.tenant), entry)
  if redis.call('HSET', key.held, entry.tenant, hold) == 1 then
    set_timer(hold_timer(entry.tenant), cjson.decode(hold)['until'] * 1000)
  end
end
