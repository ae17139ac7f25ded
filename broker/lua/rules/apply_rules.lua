-- Directory: adds a version of the rules, or without `stored` removes all of a tenant's.
-- Input: token, tenant ('*' for the namespace); stored (an encoded RulesVersion) and its version.
-- Result: the new revision, or 0 if another version came first.
return each_input(function(input)
  local repeated = redis.call('GET', key.sent(input.token))
  if repeated then return repeated end
  local versions = key.rules_of(input.tenant)
  if input.stored and redis.call('LLEN', versions) + 1 ~= input.version then return 0 end
  if not input.stored and redis.call('UNLINK', versions) == 0 then return 0 end
  -- A time, not a count: after a failover has lost a change, a count could come to an old value again.
  local revision = whole(math.max((redis.call('GET', key.rules_revision) or 0) + 1, now))
  if input.stored then
    redis.call('RPUSH', versions, attached(input.stored))
    redis.call('HSET', key.rules, input.tenant, whole(input.version) .. ' ' .. revision)
  else
    redis.call('HDEL', key.rules, input.tenant)
  end
  redis.call('SET', key.rules_revision, revision)
  redis.call('SET', key.sent(input.token), revision, 'EX', 120)
  return revision
end)
