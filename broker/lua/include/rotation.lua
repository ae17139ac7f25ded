-- Each lane serves its tenants' backlogs in weighted rotation. A tenant that is at a limit is parked outside it.
--@include notices
--@include tenant_limits
local function join_rotation(lane, tenant)
  local rotation = key.rotation(lane)
  if not redis.call('ZSCORE', rotation, tenant) then
    local clock = tonumber(redis.call('HGET', key.clocks, lane) or 0)
    redis.call('ZADD', rotation, clock + 1 / settings_of(tenant).weight, tenant)
    ring(lane)
  end
end

local function set_timer(send, due)
  redis.call('ZADD', key.timers, whole(due), send)
  -- Workers look at the timers every second anyway.
  if due - now < 1500 then ring('timers') end
end

local function park(lane, tenant, until_time)
  redis.call('ZREM', key.rotation(lane), tenant)
  redis.call('SADD', key.parked_lanes(tenant), lane)
  redis.call('SADD', key.parked, tenant)
  if until_time then
    local timer = cjson.encode({ unpark = tenant })
    local due = tonumber(redis.call('ZSCORE', key.timers, timer) or until_time)
    set_timer(timer, math.min(due, until_time))
  end
end

-- The lane with the oldest work rings first, so that a resumed run gets a freed slot before a new one does.
local function unpark(tenant)
  local lanes = {}
  for _, lane in ipairs(redis.call('SMEMBERS', key.parked_lanes(tenant))) do
    local rank = redis.call('ZRANGE', key.backlog(lane, tenant), 0, 0, 'WITHSCORES')[2]
    if rank then table.insert(lanes, { tonumber(rank), lane }) end
  end
  table.sort(lanes, function(a, b) return a[1] < b[1] end)
  for _, lane in ipairs(lanes) do join_rotation(lane[2], tenant) end
  if redis.call('DEL', key.parked_lanes(tenant)) == 1 then redis.call('SREM', key.parked, tenant) end
end

local freed = {}

local function free_slots(tenant, count)
  add_to(key.active, tenant, -count)
  freed[tenant] = true
end

on_finish(function()
  for tenant in pairs(freed) do
    if settings_of(tenant).max_active and allowance(tenant) > 0 then unpark(tenant) end
  end
end)
