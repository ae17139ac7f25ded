-- Directory: forgets a token.
-- Input: id.
return each_input(function(input)
  redis.call('HDEL', key.tokens, input.id)
  redis.call('ZREM', key.token_expiries, input.id)
end)
