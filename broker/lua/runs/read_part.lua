-- Input: run, name; number for a piece of a bulk value. Result: that part or piece, or '' if a commit has replaced it.
--@include cold
return each_input(function(input)
  local hash = input.number and key.bulk(input.run, input.name) or key.parts(input.run)
  return weighed(redis.call('HGET', hash, input.number or input.name) or refuse_if_cold(input.run) or '')
end)
