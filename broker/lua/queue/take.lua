-- Gives a worker up to `count` entries of a lane: abandoned ones, then the tenants' backlogs in rotation.
-- Input: lane, consumer, count; to reclaim, also lease (ms) and suspects (how much suspicion the worker can take on).
-- Result: { 1 if more may wait, virtual time that passed, { delivery_row, ... } }
--@include deliveries
--@include lanes
-- A decision or an ordinary message may be large, so they are read a few at a time. Admitted steps never are.
local READ_AT_ONCE = 8

local function suspicion(deliveries) return SUSPICION[math.min(deliveries, #SUSPICION)] end

local function reclaim(input, taken)
  local suspects = input.suspects
  for _, idle in ipairs(pending(input.lane, 'IDLE', input.lease, '-', '+', 4096)) do
    local deliveries = idle[4] + 1
    if #taken < input.count and has_room() and suspicion(deliveries) <= suspects then
      local entry = redis.call('XCLAIM', key.stream(input.lane), GROUP, input.consumer, 0, idle[1])[1]
      if entry then
        suspects = suspects - suspicion(deliveries)
        count_in_stage('reclaim', input.lane)
        table.insert(taken, delivery_row(entry[1], fields_of(entry), deliveries))
      end
    end
  end
end

-- Moves up to `most` of a tenant's steps to the stream. Returns how many; if none, also when to look again.
local function admit_from(lane, tenant, most)
  local allowed = allowance(tenant)
  if allowed == 0 then return 0 end
  local held_for = begins(lane, MODEL_LANES) and redis.call('PTTL', key.hold(lane, tenant)) or 0
  if held_for > 0 then return 0, now + held_for end
  local backlog = key.backlog(lane, tenant)
  if settings_of(tenant).runs_per_minute then
    most = 1
    local rank = tonumber(redis.call('ZRANGE', backlog, 0, 0, 'WITHSCORES')[2] or 0)
    local later = rank >= UNSTARTED and throttle_start(tenant)
    if later then return 0, later end
  end
  local popped = redis.call('ZPOPMIN', backlog, math.min(most, allowed))
  for i = 1, #popped, 2 do
    append({ lane = lane, body = popped[i], run = string.match(popped[i], '"run":"([%w_]+)"'), tenant = tenant })
  end
  count_queued(lane, tenant, -#popped / 2)
  return #popped / 2
end

-- Self-clocked fair queueing: the tenant with the earliest virtual time goes next, and each step moves that time on by
-- the inverse of its weight.
local function admit(lane, room)
  local rotation = key.rotation(lane)
  local started = tonumber(redis.call('HGET', key.clocks, lane) or 0)
  local clock = started
  while room > 0 do
    local first = redis.call('ZRANGE', rotation, 0, 1, 'WITHSCORES')
    if #first == 0 then break end
    local tenant, turn = first[1], tonumber(first[2])
    local weight = settings_of(tenant).weight
    local share = first[3] and math.max(1, math.floor((first[4] - turn) * weight)) or room
    local admitted, later = admit_from(lane, tenant, math.min(share, room))
    if admitted > 0 then room, clock = room - admitted, turn + (admitted - 1) / weight end
    if redis.call('EXISTS', key.backlog(lane, tenant)) == 0 then
      redis.call('ZREM', rotation, tenant)
    elseif admitted == 0 then
      park(lane, tenant, later)
    else
      redis.call('ZADD', rotation, turn + admitted / weight, tenant)
    end
  end
  if clock ~= started then redis.call('HSET', key.clocks, lane, clock) end
  return clock - started, room
end

return each_input(function(input)
  local taken = {}
  if input.lease then reclaim(input, taken) end
  local passed, unused = admit(input.lane, input.count - #taken)
  local admitted, more = input.count - unused, true
  while more and #taken < input.count and (has_room() or #taken < admitted) do
    local wanted = math.min(math.max(READ_AT_ONCE, admitted - #taken), input.count - #taken)
    local entries = read_new(input.lane, input.consumer, wanted)
    for _, entry in ipairs(entries) do table.insert(taken, delivery_row(entry[1], fields_of(entry), 1)) end
    more = #entries == wanted
  end
  return { more and 1 or 0, tostring(passed), taken }
end)
