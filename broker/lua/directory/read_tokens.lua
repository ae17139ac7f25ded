-- Directory: the tokens that are valid now.
-- Input: ids; or chat_of, a tenant, for its chat tokens; or neither, for all other tokens. Result: { encoded token, ... }
local function stored(id)
  local expires = redis.call('ZSCORE', key.token_expiries, id)
  if not expires then return redis.call('GET', key.chat_token(id)) end
  return (expires == 'inf' or tonumber(expires) > now) and redis.call('HGET', key.tokens, id)
end

return each_input(function(input)
  local ids = input.ids or input.chat_of and redis.call('ZRANGE', key.chat_tokens_of(input.chat_of), 0, -1)
  local valid = {}
  for _, id in ipairs(ids or redis.call('HKEYS', key.tokens)) do
    valid[#valid + 1] = stored(id) or nil
  end
  return valid
end)
