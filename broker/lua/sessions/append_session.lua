-- Adds messages to a session, once for each token. Or adds a run's message of that `number`, ahead of the run's end.
-- Input: tenant, key, scope, messages, files; token and the bulk that was staged under it and shards, or run and number.
-- Result: 1 if some of its bulk is missing; 2 if the session belongs elsewhere.
--@include bulk
--@include cold
--@include sessions
--@include shards
local function is_new(input)
  if input.token then return redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 120) end
  local version, saved, ended = unpack(redis.call('HMGET', key.head(input.run), 'version', 'saved', 'ended'))
  return version and not ended and tonumber(saved or 0) == input.number
    and redis.call('HINCRBY', key.head(input.run), 'saved', 1)
end

return each_input(tidying_bulk(function(input)
  if not is_staged(input.token, input.bulk) then return 1 - redis.call('EXISTS', key.sent(input.token)) end
  if is_misplaced(input.tenant, input.shards, input.key) then return 2 end
  refuse_if_cold(input.key)
  if not is_new(input) then return end
  store_files(input.token, input.bulk, input.tenant)
  local ids = append_to_session(input, input.tenant)
  if input.run then note_left(input.run, ids) end
end))
