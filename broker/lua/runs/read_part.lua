-- Input: run, name. Result: that part of the run's head, or '' if a commit has replaced it.
return each_input(function(input) return weighed(redis.call('HGET', key.parts(input.run), input.name) or '') end)
