-- Directory: a worker says which agents it serves.
-- Input: agents (name -> encoded AgentCard), valid (ms for which they count as served).
return each_input(function(input)
  for name, card in pairs(input.agents) do
    redis.call('HSET', key.agents, name, card)
    redis.call('HSET', key.agents_seen, name, whole(now + input.valid))
  end
end)
