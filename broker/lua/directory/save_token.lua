-- Directory: stores a token, and drops some that have expired.
-- Input: id, stored (encoded, with its secret's hash), expires (ms, or '+inf').
return each_input(function(input)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key.token_expiries, '-inf', whole(now), 'LIMIT', 0, 100)) do
    redis.call('HDEL', key.tokens, id)
    redis.call('ZREM', key.token_expiries, id)
  end
  redis.call('HSET', key.tokens, input.id, input.stored)
  redis.call('ZADD', key.token_expiries, input.expires, input.id)
end)
