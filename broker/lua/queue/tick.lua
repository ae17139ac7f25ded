-- Fires the timers that are due, and finds the lanes that need a worker. Any worker may run it, so there is no leader.
-- Input: lanes, lease (ms).
-- Result: { ms until the next timer or -1, lanes with waiting work, lanes with abandoned entries }
--@include holds
--@include overflow
local function fire_timers()
  for _, timer in ipairs(redis.call('ZRANGEBYSCORE', key.timers, '-inf', whole(now), 'LIMIT', 0, 500)) do
    local send = cjson.decode(timer)
    -- Removing first lets the script go on when Redis is full, and timers are what frees memory.
    redis.call('ZREM', key.timers, timer)
    if send.unpark then
      unpark(send.unpark)
    elseif send.release then
      review_hold(send.release)
    else
      redis.call('SREM', key.delayed(send.lane), timer)
      enqueue(send)
    end
  end
  local soonest = redis.call('ZRANGE', key.timers, 0, 0, 'WITHSCORES')[2]
  return soonest and math.max(0, soonest - now) or -1
end

-- Finding none means going through them all, so one worker's search of a long list stands for everyone's, for a while.
local function has_abandoned(lane, claimed, lease)
  local long = claimed > 64
  if long and redis.call('EXISTS', key.searched(lane)) == 1 then return false end
  if #pending(lane, 'IDLE', lease, '-', '+', 1) > 0 then return true end
  if long then redis.pcall('SET', key.searched(lane), '', 'PX', whole(lease / 4)) end
end

return each_input(function(input)
  wake_lines_that_stand()
  local next_timer = fire_timers()
  local waiting, abandoned = {}, {}
  for _, lane in ipairs(input.lanes) do
    -- Each delivery that ends calls the next in its channel's line. This starts a line that has none under way.
    if begins(lane, NOTIFY_LANES) then
      for _, channel in ipairs(redis.call('SMEMBERS', overflowing(lane))) do leave_overflow(lane, channel, 1) end
    end
    local length = redis.call('XLEN', key.stream(lane))
    local claimed = length > 0 and pending(lane)[1] or 0
    if length > claimed or redis.call('EXISTS', key.rotation(lane)) == 1 then table.insert(waiting, lane) end
    if claimed > 0 and has_abandoned(lane, claimed, input.lease) then table.insert(abandoned, lane) end
  end
  return { next_timer, waiting, abandoned }
end)
