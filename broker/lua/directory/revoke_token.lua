-- Directory: forgets a token.
-- Input: id. Result: 1 for the one call that removed it.
return each_input(function(input)
  redis.call('HDEL', key.tokens, input.id)
  return redis.call('ZREM', key.token_expiries, input.id)
end)
