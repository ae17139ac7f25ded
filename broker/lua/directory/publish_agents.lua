-- Directory: a worker says which agents it has.
-- Input: agents (name -> encoded AgentCard).
return each_input(function(input)
  for name, card in pairs(input.agents) do redis.call('HSET', key.agents, name, card) end
end)
