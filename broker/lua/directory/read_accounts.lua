-- Directory: accounts, by id and by name.
-- Input: names; and id, whose account then comes first. Result: { encoded account, ... }
return each_input(function(input)
  local found = {}
  found[1] = input.id and redis.call('HGET', key.accounts, input.id) or nil
  for _, name in ipairs(input.names) do
    local id = redis.call('HGET', key.account_names, name)
    found[#found + 1] = id and redis.call('HGET', key.accounts, id) or nil
  end
  return found
end)
