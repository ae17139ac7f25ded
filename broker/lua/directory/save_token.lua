-- Directory: stores a token, and drops some that have expired.
-- Input: id, stored (encoded, with its secret's hash), expires (ms, or '+inf'); for a chat token, chat_of (its tenant).
local function save_chat_token(input)
  local listed = key.chat_tokens_of(input.chat_of)
  redis.call('ZREMRANGEBYSCORE', listed, '-inf', whole(now))
  redis.call('SET', key.chat_token(input.id), input.stored)
  redis.call('PEXPIREAT', key.chat_token(input.id), input.expires)
  redis.call('ZADD', listed, input.expires, input.id)
  redis.call('PEXPIREAT', listed, whole(tonumber(redis.call('ZRANGE', listed, -1, -1, 'WITHSCORES')[2])))
end

return each_input(function(input)
  if input.chat_of then return save_chat_token(input) end
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key.token_expiries, '-inf', whole(now), 'LIMIT', 0, 100)) do
    redis.call('HDEL', key.tokens, id)
    redis.call('ZREM', key.token_expiries, id)
  end
  redis.call('HSET', key.tokens, input.id, input.stored)
  redis.call('ZADD', key.token_expiries, input.expires, input.id)
end)
