-- Directory: what is published.
-- Result: { number of partitions, { {agent, encoded AgentCard, 1 if a worker has served it lately}, ... } }
return each_input(function()
  local agents = {}
  local cards = redis.call('HGETALL', key.agents)
  for i = 1, #cards, 2 do
    local served = tonumber(redis.call('HGET', key.agents_seen, cards[i]) or 0) > now
    table.insert(agents, { cards[i], cards[i + 1], served and 1 or 0 })
  end
  return { tonumber(redis.call('GET', key.partitions) or 1), agents }
end)
