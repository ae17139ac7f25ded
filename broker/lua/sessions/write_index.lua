-- Stores a message's encoding, unless the message has gone since it was read.
-- Input: key, id, message, encoding.
return each_input(function(input)
  local entry = redis.call('XRANGE', key.session(input.key), input.id, input.id)[1]
  -- A session that is cleared and begun again within a millisecond repeats its ids.
  if entry and entry[2][2] == input.message then
    redis.call('HSET', key.session_index(input.key), input.id, input.encoding)
  end
end)
