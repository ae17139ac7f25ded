-- Input: lane. Result: its messages that are waiting, in progress or delayed.
return each_input(function(input)
  return redis.call('XLEN', key.stream(input.lane)) + redis.call('SCARD', key.delayed(input.lane))
end)
