-- What a run that has just got its session starts from.
-- Input: key; window (how many of the latest messages it may see); retried (the run, if it is).
-- Result: { id of the first of them, id of the last, `always` as names and values, `called` }; ids are '' if none.
--@include cold
--@include sessions
return each_input(function(input)
  refuse_if_cold(input.key)
  if input.retried then take_back(input.key, input.retried) end
  local latest = input.window == 0 and {}
    or redis.call('XREVRANGE', key.session(input.key), '+', '-', 'COUNT', input.window or 1)
  local always = redis.call('HGETALL', key.session_always(input.key))
  local called = redis.call('SMEMBERS', key.session_called(input.key))
  if #latest == 0 then return { '', '', always, called } end
  return { input.window and latest[#latest][1] or '-', latest[1][1], always, called }
end)
