-- Directory. Input: tenant and version (0 for the one in force), for an encoded RulesVersion or ''.
-- Or known (a revision), for { the present revision, and if that is another, the hash `rules` }.
return each_input(function(input)
  if input.tenant then return weighed(redis.call('LINDEX', key.rules_of(input.tenant), input.version - 1) or '') end
  local revision = redis.call('GET', key.rules_revision) or '0'
  return { revision, tonumber(revision) ~= input.known and redis.call('HGETALL', key.rules) or nil }
end)
