-- Input: name (in keys.lua), and tenant if it takes one; cursor, for a hash that may be large.
-- Result: { the next cursor, its names and values in turn }
return each_input(function(input)
  local hash = input.tenant and key[input.name](input.tenant) or key[input.name]
  return input.cursor and redis.call('HSCAN', hash, input.cursor, 'COUNT', 500) or { '0', redis.call('HGETALL', hash) }
end)
