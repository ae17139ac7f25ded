-- Drops an ordinary queue's messages, delayed and dead ones too.
-- Input: lane.
return each_input(function(input)
  for _, timer in ipairs(redis.call('SMEMBERS', key.delayed(input.lane))) do redis.call('ZREM', key.timers, timer) end
  redis.call('DEL', key.stream(input.lane), key.delayed(input.lane), key.dead(input.lane))
  redis.call('SREM', key.dead_lanes, input.lane)
end)
