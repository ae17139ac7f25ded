-- Directory: the tokens that are valid now.
-- Input: ids (all, if absent). Result: { encoded token, ... }
return each_input(function(input)
  local valid = {}
  for _, id in ipairs(input.ids or redis.call('HKEYS', key.tokens)) do
    local expires = redis.call('ZSCORE', key.token_expiries, id)
    if expires and (expires == 'inf' or tonumber(expires) > now) then
      table.insert(valid, redis.call('HGET', key.tokens, id))
    end
  end
  return valid
end)
