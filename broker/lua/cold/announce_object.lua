-- Makes an object litter before it is written, so that it is deleted if no pack comes to name it.
-- Input: keeper, store (its id), address (as JSON), object. Result: a number for a new pack; or 'taken'.
--@include keeper
return each_input(as_keeper(function(input)
  -- Two stores at one address are two machines' folders, or a volume that is not mounted.
  local stores = redis.call('HGETALL', key.cold_stores)
  for i = 1, #stores, 2 do
    if stores[i + 1] == input.address and stores[i] ~= input.store then return 'taken' end
  end
  redis.call('HSET', key.cold_stores, input.store, input.address)
  redis.call('ZADD', key.litter, whole(now), '2 ' .. input.store .. ' ' .. input.object)
  redis.call('SET', key.sent(input.object), '', 'EX', 120)
  return redis.call('HINCRBY', key.cold_state, 'packs', 1)
end))
