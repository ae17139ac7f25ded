-- A page of a session, with what its search index has for each message.
-- Input: key, first and last (entry ids), count. Result: { {id, message, encoding or ''}, ... }
return each_input(function(input)
  local rows = {}
  for i, entry in ipairs(redis.call('XRANGE', key.session(input.key), input.first, input.last, 'COUNT', input.count)) do
    rows[i] = { entry[1], entry[2][2], redis.call('HGET', key.session_index(input.key), entry[1]) or '' }
  end
  return rows
end)
