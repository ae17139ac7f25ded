-- Result: the partition's settings, as fields and values in turn.
return each_input(function() return redis.call('HGETALL', key.settings) end)
