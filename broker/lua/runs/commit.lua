-- Commits one transition of a run: all of it, or nothing.
-- Input: Commit (schemas/commit.py).
-- Result: {'ok', version, id of the next message's entry if this worker keeps it, else ''}
--         {'conflict', version, state, held}  another commit came first
--         {'lost'}                            the entry now belongs to another worker
--         {'gone'}                            the run has been deleted
--         {'refused', why}                    a call may not start; see include/start_guards.lua
-- Events: wakes the run's watchers, the client that waits for a receipt, and the workers of lanes that got work.
--         Tells all workers of a run that has ended with work under way.
--@include changes
--@include new_run
--@include sessions
--@include start_guards
--@include tallies
local NONE = {}

local function write_journal(commit)
  local journal = key.journal(commit.run)
  -- Stream entries cannot be changed, so dropping payloads writes the journal anew.
  if commit.first_seq == 1 and commit.version > 1 then redis.call('DEL', journal) end
  if commit.records then table.insert(changed_runs, commit.run) end
  for i, record in ipairs(commit.records or NONE) do
    redis.call('XADD', journal, whole(commit.first_seq + i - 1) .. '-0', 'record', record)
  end
end

-- Redis gives a new stream 4 KB, most of which a young run does not use. A copy has only the size that it needs.
local function shrink_journal(commit)
  if commit.first_seq < 16 then
    local journal = key.journal(commit.run)
    redis.call('COPY', journal, journal .. ':copy', 'REPLACE')
    redis.call('RENAME', journal .. ':copy', journal)
  end
end

-- A late record brings a payload, so retention has to come back for it.
local function note_late_record(run)
  local agent = redis.call('HGET', key.head(run), 'agent')
  local ended_at = redis.call('ZSCORE', key.bare(agent), run)
  if ended_at then
    redis.call('ZREM', key.bare(agent), run)
    redis.call('ZADD', key.ended(agent), ended_at, run)
  end
end

local function list_requests(commit, tenant)
  for _, request in ipairs(commit.opened or NONE) do
    note_latest(tenant, request)
    redis.call('ZADD', key.pending, 0, request)
    redis.call('ZADD', key.pending_of(tenant), 0, request)
  end
  for _, request in ipairs(commit.closed or NONE) do
    redis.call('ZREM', key.pending, request)
    redis.call('ZREM', key.pending_of(tenant), request)
  end
end

-- The next step still passes through its stream, claimed by this worker, so a crash leaves it to be reclaimed.
local function send_next(commit)
  local send = commit.next
  if not commit.keep_next or allowance(send.tenant, send.lane) == 0 then
    enqueue(send)
    return ''
  end
  local id = append(send)
  if read_new(send.lane, commit.entry.consumer, 1)[1][1] == id then return id end
  ring(send.lane)
  return ''
end

local function note_parents_message(send)
  local version, ended, awaits = unpack(redis.call('HMGET', key.head(send.run), 'version', 'ended', 'awaits'))
  if version and not ended and not awaits then
    redis.call('HSET', key.head(send.run), 'awaits', cjson.encode(send))
    watch_over(send.run)
  end
end

local function give_receipt(reply, head)
  local receipt = key.receipt(reply.ballot)
  if not redis.call('SET', receipt, reply.receipt, 'XX', 'KEEPTTL') then
    redis.call('SET', receipt, reply.receipt, 'EX', 600)
  end
  if reply.quotes then redis.call('HSET', head, 'receipt:' .. reply.ballot, reply.entry or '') end
  if reply.client then notify(reply.client, reply.ballot, reply.receipt) end
end

-- A watcher marked '+' follows every commit. The others hear only when the run comes to rest.
local function wake_watchers(commit, watchers, version)
  for follows, watcher in string.gmatch(watchers, '(%+?)(%x+)') do
    if commit.resting then
      notify(watcher, commit.run, version .. ' ' .. commit.state)
    elseif follows == '+' then
      notify(watcher, commit.run, '')
    end
  end
  -- A child's requests show on the runs above it.
  for _, ancestor in ipairs((commit.resting or commit.opened) and commit.ancestors or NONE) do
    for watcher in string.gmatch(redis.call('HGET', key.head(ancestor), 'watchers') or '', '%x+') do
      notify(watcher, ancestor, '')
    end
  end
end

-- The head names only its last commit. A worker sends no other until it has that one's reply, but another worker may,
-- and then the reply is set aside for a while.
local function set_reply_aside(commit, last, version)
  local token, kept = string.sub(last, 1, #commit.token), string.sub(last, #commit.token + 1)
  redis.call('SET', key.sent(token), version .. ' ' .. kept, 'EX', 120)
end

local function reply_set_aside(commit)
  local version, kept = string.match(redis.call('GET', key.sent(commit.token)) or '', '^(%d+) (.*)$')
  if not version then return end
  -- This reply would start a tool, which is too late once the run has ended or another worker has the step.
  if commit.starts then
    local entry = commit.entry
    if kept ~= '' then entry = { lane = commit.next.lane, id = kept, consumer = entry.consumer } end
    if not owns(entry) or redis.call('HEXISTS', key.head(commit.run), 'ended') == 1 then return end
  end
  return { 'ok', version, kept }
end

return each_input(function(commit)
  local head = key.head(commit.run)
  local version, last, committer, tenant, watchers, awaited, cancelling =
    unpack(redis.call('HMGET', head, 'version', 'last', 'committer', 'tenant', 'watchers', 'awaits', 'cancelling'))
  if not version then return { 'gone' } end
  -- Sent twice because the reply was lost: give the same reply.
  if last and string.sub(last, 1, #commit.token) == commit.token then
    return { 'ok', version, string.sub(last, #commit.token + 1) }
  end
  local stale = tonumber(version) ~= commit.version
  local repeated = stale and reply_set_aside(commit)
  if repeated then return repeated end
  if commit.fenced and not owns(commit.entry) then return { 'lost' } end
  if stale then
    local state, held = unpack(redis.call('HMGET', head, 'state', 'held'))
    return { 'conflict', version, state, held or '' }
  end
  local refusal = commit.starts and refuse_start(commit, tenant)
  if refusal then return { 'refused', refusal } end

  -- A version is a time, not a count: after a failover has lost commits, a count could come to an old value again.
  version = whole(math.max(version + 1, now))
  -- A full Redis refuses a script only at a first write that allocates, so this one comes first.
  local worker = commit.entry and commit.entry.consumer or ''
  redis.call('HSET', head, 'version', version, 'committer', worker)
  if last and worker ~= committer then set_reply_aside(commit, last, whole(commit.version)) end
  write_journal(commit)
  if commit.late then note_late_record(commit.run) end
  if commit.opened then shrink_journal(commit) end
  list_requests(commit, tenant)
  for _, lock in ipairs(commit.unlocks or NONE) do unlock(lock) end
  for channel, send in pairs(commit.notify or NONE) do
    local last_seq = whole(commit.first_seq + #commit.records - 1)
    if redis.call('HSET', head, 'due:' .. channel, last_seq) == 1 then enqueue(send) end
  end
  if commit.starts then note_start(commit) end
  if commit.spent then charge(tenant, commit.spent) end
  if commit.counts then count_all(commit.counts) end
  if commit.child then create_run(commit.child) end
  if commit.session then leave_session(commit.session, commit.run, tenant) end
  for _, name in ipairs(commit.tallies or NONE) do tally(tenant, name) end
  for _, timer in ipairs(commit.timers or NONE) do set_timer(timer.send, timer.due) end
  for _, timer in ipairs(commit.stopped_timers or NONE) do redis.call('ZREM', key.timers, timer) end
  if commit.dead then
    bury(commit.entry, commit.dead)
  elseif commit.ack then
    remove(commit.entry)
  end
  if commit.withdrawn then withdraw(commit.withdrawn) end
  for _, send in ipairs(commit.sends or NONE) do enqueue(send) end
  local kept = commit.next and send_next(commit) or ''

  local awaits = commit.next or commit.awaits
  if awaits then
    redis.call('HSET', head, 'state', commit.state, 'last', commit.token .. kept, 'awaits', cjson.encode(awaits))
    if not awaited then watch_over(commit.run) end
  else
    redis.call('HSET', head, 'state', commit.state, 'last', commit.token .. kept)
    if awaited and commit.awaits_nothing then redis.call('HDEL', head, 'awaits') end
    if (awaited and commit.awaits_nothing and not cancelling) or commit.ended then
      redis.call('ZREM', key.working, commit.run)
    end
  end
  if commit.parent_awaits then note_parents_message(commit.parent_awaits) end
  if commit.cuts_short then notify('workers', 'ended', commit.run) end
  if commit.opener then
    redis.call('HSET', head, 'opener', 1)
  elseif worker ~= committer then
    redis.call('HDEL', head, 'opener')
  end
  if commit.held == '' then
    redis.call('HDEL', head, 'held')
  elseif commit.held then
    redis.call('HSET', head, 'held', commit.held)
  end
  if commit.reply then give_receipt(commit.reply, head) end
  wake_watchers(commit, watchers or '', version)
  if commit.ended then
    redis.call('HDEL', head, 'watchers', 'opener', 'cancelling')
    redis.call('HSET', head, 'ended', 1)
    redis.call('ZADD', key.ended(redis.call('HGET', head, 'agent')), whole(now), commit.run)
  end
  return { 'ok', version, kept }
end)
