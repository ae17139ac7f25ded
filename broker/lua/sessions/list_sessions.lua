-- Input: tenant, cursor. Result: { next cursor, sessions and their scopes, alternating }
return each_input(function(input)
  return redis.call('HSCAN', key.sessions_of(input.tenant), input.cursor, 'COUNT', 500)
end)
