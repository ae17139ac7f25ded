-- Input: run, name, number, piece. It expires unless a commit keeps it.
return each_input(function(input)
  local bulk = key.bulk(input.run, input.name)
  local added = redis.call('HSET', bulk, input.number, attached(input.piece)) == 1
  if added and redis.call('HLEN', bulk) == 1 then redis.call('EXPIRE', bulk, 600) end
end)
