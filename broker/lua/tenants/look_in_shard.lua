-- Input: session, idempotency, or both. Result: 2 if the key has been used here, or else 1 if the session is here.
--@include shards
return each_input(function(input)
  local digest = input.idempotency
  if digest and (redis.call('EXISTS', key.idempotency(digest)) == 1 or cold_run_of(digest)) then return 2 end
  return input.session and has_session(input.session) and 1 or 0
end)
