-- Directory: accounts, by id, by name and by group.
-- Input: names; group; and id, whose account then comes first. Result: { encoded account, ... }
return each_input(function(input)
  local found = {}
  found[1] = input.id and redis.call('HGET', key.accounts, input.id) or nil
  for _, name in ipairs(input.names) do
    local id = redis.call('HGET', key.account_names, name)
    found[#found + 1] = id and redis.call('HGET', key.accounts, id) or nil
  end
  if input.group then
    local from, to = '[' .. input.group .. '\n', '(' .. input.group .. '\v'
    for _, entry in ipairs(redis.call('ZRANGEBYLEX', key.account_groups, from, to)) do
      found[#found + 1] = redis.call('HGET', key.accounts, entry:sub(#input.group + 2)) or nil
    end
  end
  return found
end)
