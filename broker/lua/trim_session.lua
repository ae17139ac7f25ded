-- Drops a session's messages up to and including one. A session that is left empty is forgotten, grants and all.
-- Input: tenant, key, through (an entry id). Result: how many went.
return each_input(function(input)
  local session = key.session(input.key)
  local dropped = redis.call('XTRIM', session, 'MINID', input.through) + redis.call('XDEL', session, input.through)
  if redis.call('XLEN', session) == 0 then
    redis.call('DEL', session, key.session_grants(input.key))
    redis.call('HDEL', key.sessions_of(input.tenant), input.key)
  end
  return dropped
end)
