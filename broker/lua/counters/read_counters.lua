-- One partition at one moment. Its cost grows with lanes, and configured or held tenants, and with nothing else.
-- Input: lanes (those that hold a backlog or dead letters are added); totals to read the last five parts too.
-- Result: { { {lane, waiting, in flight, age in ms, dead letters}, ... }, open requests, age of the oldest in ms,
--           metrics, tallies, usage, { {tenant, usage, active, queued, open requests, 1 if paused, held runs}, ... },
--           held runs }
--@include lanes
local TENANTS_SAMPLED = 16

local function due_at(body) return tonumber(string.match(body or '', '"at":(%d+)')) or now end

-- Looks at the tenants whose turn is next. Each has up to three kinds of rank in its backlog; see schemas/steps.py.
local function oldest_in_backlogs(lane)
  local oldest = now
  for _, tenant in ipairs(redis.call('ZRANGE', key.rotation(lane), 0, TENANTS_SAMPLED - 1)) do
    for _, from in ipairs({ '-inf', '0', whole(UNSTARTED) }) do
      local body = redis.call('ZRANGEBYSCORE', key.backlog(lane, tenant), from, '+inf', 'LIMIT', 0, 1)[1]
      oldest = math.min(oldest, due_at(body))
    end
  end
  return oldest
end

-- Entries are read in order and deleted when done, so those after the last pending one are unread.
local function describe_lane(lane)
  local stream = key.stream(lane)
  local length = redis.call('XLEN', stream)
  local summary = length > 0 and pending(lane) or {}
  local in_flight = summary[1] or 0
  local oldest = oldest_in_backlogs(lane)
  if length > in_flight then
    local unread = redis.call('XRANGE', stream, in_flight > 0 and '(' .. summary[3] or '-', '+', 'COUNT', 1)[1]
    if unread then oldest = math.min(oldest, tonumber(string.match(unread[1], '^%d+'))) end
  end
  local waiting = value_of(key.depths, lane) + length - in_flight
  return { lane, waiting, in_flight, now - oldest, redis.call('XLEN', key.dead(lane)) }
end

local function describe_lanes(known)
  local lanes, seen = {}, {}
  for _, names in ipairs({ known, redis.call('HKEYS', key.depths), redis.call('SMEMBERS', key.dead_lanes) }) do
    for _, lane in ipairs(names) do
      if not seen[lane] then table.insert(lanes, describe_lane(lane)) end
      seen[lane] = true
    end
  end
  return lanes
end

local function describe_configured_tenants()
  local tenants, seen = {}, { ['*'] = true }
  for _, field in ipairs(redis.call('HKEYS', key.settings)) do
    local tenant = string.match(field, '^set (.*)') or string.match(field, '^declared (.*)')
    if tenant and not seen[tenant] then
      seen[tenant] = true
      table.insert(tenants, {
        tenant,
        redis.call('HGETALL', key.usage_of(tenant)),
        value_of(key.active, tenant),
        value_of(key.queued, tenant),
        redis.call('ZCARD', key.pending_of(tenant)),
        settings_of(tenant).paused and 1 or 0,
        count_held(tenant),
      })
    end
  end
  return tenants
end

local function count_all_held()
  local held = 0
  for _, tenant in ipairs(redis.call('HKEYS', key.held)) do held = held + count_held(tenant) end
  return held
end

return each_input(function(input)
  local oldest = redis.call('ZRANGE', key.pending, 0, 0)[1]
  local age = oldest and math.max(0, now - tonumber(string.match(oldest, '^%d+'))) or 0
  local function totals(hash) return input.totals and redis.call('HGETALL', hash) or {} end
  return {
    describe_lanes(input.lanes), redis.call('ZCARD', key.pending), age,
    totals(key.metrics), totals(key.tallies), totals(key.usage), input.totals and describe_configured_tenants() or {},
    input.totals and count_all_held() or 0,
  }
end)
