-- Directory: stores an account's next version, and binds its names to it.
-- Input: id, version, stored (encoded), names, dropped (names that it had).
-- Result: 1; or 0 if it has changed meanwhile, or one of the names is another's.
local function read(id) return id and redis.call('HGET', key.accounts, id) end

return each_input(function(input)
  local before = read(input.id)
  if before == input.stored then return 1 end
  if (before and cjson.decode(before).version or 0) ~= input.version - 1 then return 0 end
  for _, name in ipairs(input.names) do
    local owner = redis.call('HGET', key.account_names, name)
    if owner and owner ~= input.id and not cjson.decode(read(owner)).released then return 0 end
  end
  for _, name in ipairs(input.dropped) do
    if redis.call('HGET', key.account_names, name) == input.id then redis.call('HDEL', key.account_names, name) end
  end
  for _, name in ipairs(input.names) do redis.call('HSET', key.account_names, name, input.id) end
  for _, group in ipairs(before and cjson.decode(before).groups or {}) do
    redis.call('ZREM', key.account_groups, group .. '\n' .. input.id)
  end
  for _, group in ipairs(cjson.decode(input.stored).groups or {}) do
    redis.call('ZADD', key.account_groups, 0, group .. '\n' .. input.id)
  end
  redis.call('HSET', key.accounts, input.id, input.stored)
  return 1
end)
