-- Adds messages to a session from outside a run, once for each token.
-- Input: token, tenant, key, scope, messages.
--@include sessions
return each_input(function(input)
  if redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 120) then append_to_session(input, input.tenant) end
end)
