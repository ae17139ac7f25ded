-- Directory: what is published.
-- Result: { number of partitions, agents and their encoded AgentCards in turn }
return each_input(function()
  return { tonumber(redis.call('GET', key.partitions) or 1), redis.call('HGETALL', key.agents) }
end)
