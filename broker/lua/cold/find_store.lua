-- Notes that a store which is known has a new address. Input: store (its id), address (as JSON).
return each_input(function(input)
  local known = redis.call('HGET', key.cold_stores, input.store)
  if known and known ~= input.address then redis.call('HSET', key.cold_stores, input.store, input.address) end
end)
