-- Input: key, first and last (entry ids), count. Result: { {id, message}, ... }
return each_input(function(input)
  local rows = {}
  for i, entry in ipairs(redis.call('XRANGE', key.session(input.key), input.first, input.last, 'COUNT', input.count)) do
    rows[i] = { entry[1], entry[2][2] }
  end
  return rows
end)
