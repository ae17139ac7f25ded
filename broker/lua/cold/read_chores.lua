-- Input: keeper, token; all, for what is not due yet too.
-- Result: { untidy packs, { {litter, its store's address, when it is due}, ... } }
--@include keeper
return each_input(as_keeper(function(input)
  local litter = {}
  local due = redis.call('ZRANGEBYSCORE', key.litter, '-inf', input.all and '+inf' or whole(now), 'WITHSCORES')
  for i = 1, #due, 2 do
    table.insert(litter, { due[i], redis.call('HGET', key.cold_stores, string.match(due[i], '^%d (%x+)')), due[i + 1] })
  end
  redis.call('SET', key.sent(input.token), '', 'EX', 120)
  return { redis.call('ZRANGE', key.untidy, 0, -1), litter }
end))
