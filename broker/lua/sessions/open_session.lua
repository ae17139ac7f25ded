-- What a run that has just got its session starts from.
-- Input: key; window (how many of the latest messages it may see).
-- Result: { id of the first of them, id of the last, the session's grants as names and values }; ids are '' if none.
return each_input(function(input)
  local latest = input.window == 0 and {}
    or redis.call('XREVRANGE', key.session(input.key), '+', '-', 'COUNT', input.window or 1)
  local grants = redis.call('HGETALL', key.session_grants(input.key))
  if #latest == 0 then return { '', '', grants } end
  return { input.window and latest[#latest][1] or '-', latest[1][1], grants }
end)
