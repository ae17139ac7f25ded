-- Input: tenant, or none for the whole partition. Result: names and values, alternating.
return each_input(function(input)
  return redis.call('HGETALL', input.tenant and key.tallies_of(input.tenant) or key.tallies)
end)
