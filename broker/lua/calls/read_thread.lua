-- Input: thread. Result: the tools that have started in it.
return each_input(function(input) return redis.call('SMEMBERS', key.thread(input.thread)) end)
