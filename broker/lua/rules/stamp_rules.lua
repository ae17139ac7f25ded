-- From here on, no call of this partition starts on a finding under older rules; see start_guards.lua.
-- Input: token, revision.
--@include notices
return each_input(function(input)
  local revision = whole(math.max(input.revision, tonumber(redis.call('GET', key.rules_revision) or 0)))
  redis.call('SET', key.rules_revision, revision)
  redis.call('SET', key.sent(input.token), '', 'EX', 120)
  notify('workers', 'rules', revision)
  return 1
end)
