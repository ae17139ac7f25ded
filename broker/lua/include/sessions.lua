-- A session has one run at a time. The others wait in its queue, outside every backlog.
--@include files
--@include lanes
local indexing -- looked up once for a whole batch

-- See actors/background/indexing.py.
local function queue_indexing(session, first, last)
  indexing = indexing or redis.call('EXISTS', key.indexing)
  if indexing == 1 then
    enqueue({ lane = INDEX_LANES .. ANY_AGENT, body = cjson.encode({ key = session, first = first, last = last }) })
  end
end

local function list_session(session, tenant)
  local field = session.key
  if string.find(session.scope, '"shared":true', 1, true) then
    field = field .. ' ' .. session.scope
    redis.call('SADD', key.session_sharers(session.key), field)
  end
  redis.call('HSET', key.sessions_of(tenant), field, session.scope)
end

local function append_to_session(session, tenant)
  local ids = {}
  for i, message in ipairs(session.messages) do
    ids[i] = redis.call('XADD', key.session(session.key), '*', 'message', attached(message))
  end
  for digest, last in pairs(session.files or NONE) do hold_file(session.key, digest, tenant, ids[last]) end
  if #session.messages > 0 then
    list_session(session, tenant)
    redis.call('ZADD', key.sessions_by_age, whole(now), session.key .. ' ' .. tenant)
    queue_indexing(session.key, ids[1], ids[#ids])
  end
  return ids
end

-- A retried run takes back the entries that it left, and adds its whole conversation at its next end.
local function note_left(run, ids)
  local head = key.head(run)
  redis.call('HSET', head, 'left', (redis.call('HGET', head, 'left') or '') .. ' ' .. table.concat(ids, ' '))
end

local function take_back(session, run)
  for id in string.gmatch(redis.call('HGET', key.head(run), 'to_take_back') or '', '%S+') do
    redis.call('XDEL', key.session(session), id)
    redis.call('HDEL', key.session_index(session), id)
  end
  redis.call('HDEL', key.head(run), 'to_take_back')
end

local function forget_session(session, tenant)
  redis.call('UNLINK', key.session(session), key.session_always(session), key.session_index(session))
  for _, field in ipairs(redis.call('SMEMBERS', key.session_sharers(session))) do
    redis.call('HDEL', key.sessions_of(tenant), field)
  end
  redis.call('UNLINK', key.session_views(session), key.session_called(session), key.session_sharers(session))
  release_files(session, tenant)
  redis.call('HDEL', key.sessions_of(tenant), session)
  redis.call('ZREM', key.sessions_by_age, session .. ' ' .. tenant)
end

local function first_entry(session)
  local entry = redis.call('XRANGE', key.session(session), '-', '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

local function pass_session_on(session, run, tenant)
  local queue = key.session_queue(session)
  redis.call('LREM', queue, 1, run)
  if redis.call('HDEL', key.head(run), 'first') == 1 then add_to(key.queued, tenant, -1) end
  local following = redis.call('LINDEX', queue, 0)
  local first = following and redis.call('HGET', key.head(following), 'first')
  if first then
    redis.call('HDEL', key.head(following), 'first')
    add_to(key.queued, tenant, -1)
    enqueue(cjson.decode(first))
  end
end

local function leave_session(session, run, tenant, retryable)
  local ids = append_to_session(session, tenant)
  if retryable then note_left(run, ids) end
  if session.views and (not session.since or session.since == first_entry(session.key)) then
    for name, view in pairs(session.views) do redis.call('HSET', key.session_views(session.key), name, view) end
  end
  for name, by in pairs(session.always) do redis.call('HSET', key.session_always(session.key), name, by) end
  for _, tool in ipairs(session.called or NONE) do redis.call('SADD', key.session_called(session.key), tool) end
  pass_session_on(session.key, run, tenant)
end
