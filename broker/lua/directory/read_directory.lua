-- Directory: what is published.
-- Result: { number of partitions, agents and their encoded AgentCards in turn, the retired ones as JSON }
return each_input(function()
  local partitions = tonumber(redis.call('GET', key.partitions) or 1)
  return { partitions, redis.call('HGETALL', key.agents), redis.call('GET', key.retired) or '[]' }
end)
