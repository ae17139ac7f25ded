-- Directory: keeps a value while somebody signs in. The first under a name stays.
-- Input: name; and to write, value and lasts (ms). Result: the value that is kept, or 0.
return each_input(function(input)
  local kept = key.kept_for_sign_in(input.name)
  if input.value then redis.call('SET', kept, input.value, 'NX', 'PX', whole(input.lasts)) end
  return redis.call('GET', kept)
end)
