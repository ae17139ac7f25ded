-- Drops a session's messages up to and including one. A session that is left empty is forgotten, grants and all.
-- Input: tenant, key, through (an entry id). Result: how many went.
--@include cold
--@include sessions
return each_input(function(input)
  refuse_if_cold(input.key)
  local session = key.session(input.key)
  local index = key.session_index(input.key)
  if redis.call('EXISTS', index) == 1 then
    for _, entry in ipairs(redis.call('XRANGE', session, '-', input.through)) do redis.call('HDEL', index, entry[1]) end
  end
  redis.call('UNLINK', key.session_views(input.key)) -- a summary would keep what is dropped
  local dropped = redis.call('XTRIM', session, 'MINID', input.through) + redis.call('XDEL', session, input.through)
  release_files(input.key, input.tenant, function(last) return #redis.call('XRANGE', session, last, last) == 0 end)
  if redis.call('XLEN', session) == 0 then forget_session(input.key, input.tenant) end
  return dropped
end)
