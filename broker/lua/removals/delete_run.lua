-- Removes every key of a run. Messages and timers that still name it find nothing, and are dropped.
-- Input: run, version; for a live run its requests, their entries, its locks and session.
-- Result: the decision stream entries whose receipts the caller must delete, as they are in other slots; 0 if the run has changed.
--@include bulk
--@include cold
--@include files
--@include listings
--@include sessions
--@include start_guards
return each_input(function(input)
  local head = key.head(input.run)
  local version, agent, tenant, idempotency, dead, scopes, listed =
    unpack(redis.call('HMGET', head, 'version', 'agent', 'tenant', 'idempotency', 'dead', 'scopes', 'listed'))
  if not version then return refuse_if_cold(input.run) or {} end
  if tonumber(version) ~= input.version then return 0 end

  redis.call('UNLINK', key.journal(input.run), key.parts(input.run))
  drop_all_bulk(input.run, '')
  release_files(input.run, tenant)
  stop_waiting(input.run)
  if input.session then pass_session_on(input.session, input.run, tenant) end
  for watcher in string.gmatch(redis.call('HGET', head, 'watchers') or '', '%x+') do notify(watcher, input.run, '') end
  local entries = {}
  for _, field in ipairs(redis.call('HKEYS', head)) do
    index_entries(false, { string.match(field, '^closed:(.+)$') })
    local ballot = string.match(field, '^receipt:(.+)$')
    if ballot then
      redis.call('DEL', key.receipt(ballot))
      local entry = redis.call('HGET', head, field)
      if entry ~= '' then table.insert(entries, entry) end
    end
  end
  unindex_format_1(input.run)
  redis.call('DEL', head)
  for _, index in ipairs({ key.working, key.ended(agent), key.bare(agent) }) do redis.call('ZREM', index, input.run) end
  leave_format_1_lists(input.run, tenant)
  if listed then index_run(false, input.run, scopes, agent, listed) end
  list_requests(false, input.requests, tenant)
  index_entries(false, input.entries)
  for _, lock in ipairs(input.locks) do unlock(lock) end
  if idempotency then redis.call('DEL', key.idempotency(idempotency)) end
  for id, lane in string.gmatch(dead or '', '(%S+) ([^\n]+)') do
    redis.call('XDEL', key.dead(lane), id)
    if redis.call('XLEN', key.dead(lane)) == 0 then
      redis.call('DEL', key.dead(lane))
      redis.call('SREM', key.dead_lanes, lane)
    end
  end
  return entries
end)
