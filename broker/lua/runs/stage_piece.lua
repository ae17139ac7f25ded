-- Input: run, name, number, piece. It expires unless a commit keeps it.
return each_input(function(input)
  redis.call('HSET', key.bulk(input.run, input.name), input.number, attached(input.piece))
  redis.call('EXPIRE', key.bulk(input.run, input.name), 600)
end)
