-- Adds messages to a session, once for each token. Or adds a run's message of that `number`, ahead of the run's end.
-- Input: tenant, key, scope, messages; token, or run and number.
--@include sessions
local function is_new(input)
  if input.token then return redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 120) end
  local version, saved, ended = unpack(redis.call('HMGET', key.head(input.run), 'version', 'saved', 'ended'))
  return version and not ended and tonumber(saved or 0) == input.number
    and redis.call('HINCRBY', key.head(input.run), 'saved', 1)
end

return each_input(function(input)
  local ids = is_new(input) and append_to_session(input, input.tenant)
  if ids and input.run then note_left(input.run, ids) end
end)
