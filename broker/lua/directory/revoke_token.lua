-- Directory: forgets a token.
-- Input: id, tenant. Result: 1 for the one call that removed it.
return each_input(function(input)
  redis.call('HDEL', key.tokens, input.id)
  redis.call('ZREM', key.chat_tokens_of(input.tenant), input.id)
  return redis.call('ZREM', key.token_expiries, input.id) + redis.call('DEL', key.chat_token(input.id))
end)
