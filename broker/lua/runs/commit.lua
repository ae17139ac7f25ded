-- Commits one transition of a run: all of it, or nothing.
-- Input: Commit (schemas/commit.py).
-- Result: {'ok', version, id of the next message's entry if this worker keeps it, else '', and then its quota_of}
--         {'conflict', a StoredHead}          another commit came first
--         {'lost'}                            the entry now belongs to another worker
--         {'gone'}                            the run has been deleted
--         {'astray'}                          its records do not follow the journal
--         {'refused', why}                    a call may not start; see include/start_guards.lua. Or a retry is not admitted
-- Events: wakes the run's watchers, the client that waits for a receipt, and the workers of lanes that got work.
--         Tells all workers of a run that has ended with work under way.
--@include bulk
--@include changes
--@include cold
--@include files
--@include heads
--@include new_run
--@include retries
--@include sessions
--@include start_guards

local function follows_journal(commit)
  local journal = key.journal(commit.run)
  local expected = commit.rewrites and #commit.records or commit.first_seq - 1
  if redis.call('XLEN', journal) == expected then return true end
  local last = redis.call('XREVRANGE', journal, '+', '-', 'COUNT', 1)[1] -- a gap further up is the audit's to report
  return last and last[1] == whole(expected) .. '-0'
end

local function write_journal(commit)
  local journal = key.journal(commit.run)
  if commit.rewrites then
    redis.call('UNLINK', journal)
    drop_all_bulk(commit.run, 'record ')
  end
  table.insert(changed_runs, commit.run)
  for i, record in ipairs(commit.records) do
    redis.call('XADD', journal, whole(commit.first_seq + i - 1) .. '-0', 'record', attached(record))
  end
  -- Redis gives a new stream 4 KB, most of which a young run does not use. A copy has only the size that it needs.
  if commit.opened and commit.first_seq < 16 and not commit.in_parts then
    redis.call('COPY', journal, journal .. ':copy', 'REPLACE')
    redis.call('RENAME', journal .. ':copy', journal)
  end
end

local function write_parts(commit, head)
  local parts = key.parts(commit.run)
  for name, body in pairs(commit.new_parts or NONE) do redis.call('HSET', parts, name, attached(body)) end
  for _, name in ipairs(commit.old_parts or NONE) do
    redis.call('HDEL', parts, name)
    drop_bulk(commit.run, name)
  end
  if commit.in_parts then redis.call('HSET', head, 'in_parts', 1) else redis.call('HDEL', head, 'in_parts') end
end

-- The input's files go with the held text, unless a record has taken them up. The others go with the payloads.
local function settle_files(commit, tenant)
  if commit.files then give_run_files(commit.run, commit.files, commit.bulk, tenant, 'recorded') end
  if commit.held then release_files(commit.run, tenant, function(mark) return mark == 'held' end) end
  if commit.rewrites then release_files(commit.run, tenant) end
end

-- A late record brings a payload, so retention has to come back for it.
local function note_late_record(run, agent)
  local ended_at = redis.call('ZSCORE', key.bare(agent), run)
  if ended_at then
    redis.call('ZREM', key.bare(agent), run)
    redis.call('ZADD', key.ended(agent), ended_at, run)
  end
end

local latest = {}
on_finish(function()
  for hash, listing in pairs(latest) do redis.call('HSET', hash, 'latest', listing) end
end)

local function open_requests(requests, tenant)
  local newest = ''
  for _, listing in ipairs(requests) do newest = listing > newest and listing or newest end
  latest[key.tallies], latest[key.tallies_of(tenant)] = newest, newest
  list_requests(true, requests, tenant)
end

-- Whoever applied newer rules has asked for a review of the requests that were open then, which these were not.
local function review_if_stale(commit, agent)
  local revision = newer_rules(commit)
  if not revision then return end
  local body = '{"op":"review","run":"' .. commit.run .. '","n":' .. revision .. '}'
  enqueue({ lane = APPROVAL_LANES .. agent, body = body, run = commit.run })
end

local done, claiming, claimant = {}, {}, nil -- by lane: each tenant's finished entries; how many are yet to be claimed
on_finish(function()
  for lane, count in pairs(claiming) do
    if count > 0 then read_new(lane, claimant, count) end
  end
  for lane, tenants in pairs(done) do
    for tenant, ids in pairs(tenants) do remove_all(lane, tenant, ids) end
  end
end)

-- With the rest of the batch, unless the next step needs the slot that this frees.
local function acknowledge(entry)
  if settings_of(entry.tenant).max_active then return remove(entry) end
  table.insert(within(within(done, entry.lane), entry.tenant), entry.id)
end

-- The next step still passes through its stream, claimed by this worker, so a crash leaves it to be reclaimed.
local function send_next(commit)
  local send = commit.next
  if not commit.keep_next or allowance(send.tenant) == 0 then
    enqueue(send)
    return ''
  end
  local id = append(send)
  -- Once one has proved that no entry is unread ahead of it, those behind it in the batch are claimed together.
  if not claiming[send.lane] and read_new(send.lane, commit.entry.consumer, '1')[1][1] ~= id then
    ring(send.lane)
    return ''
  end
  claiming[send.lane], claimant = (claiming[send.lane] or -1) + 1, commit.entry.consumer
  return id
end

local function note_parents_message(send)
  local version, ended, awaits = unpack(redis.call('HMGET', key.head(send.run), 'version', 'ended', 'awaits'))
  if version and not ended and not awaits then
    redis.call('HSET', key.head(send.run), 'awaits', cjson.encode(send))
    watch_over(send.run)
  end
end

local function give_receipt(commit, head, watchers)
  local reply = commit.reply
  local receipt = key.receipt(reply.ballot)
  if not redis.call('SET', receipt, reply.receipt, 'XX', 'KEEPTTL') then
    redis.call('SET', receipt, reply.receipt, 'EX', 600)
  end
  if reply.quotes then redis.call('HSET', head, 'receipt:' .. reply.ballot, reply.entry or '') end
  if not reply.client then return end
  if commit.next and string.find(watchers, reply.client, 1, true) then notify(reply.client, 'expect', commit.run) end
  notify(reply.client, reply.ballot, reply.receipt)
end

local MOST_PUBLISHED = 16384

-- As a JSON list, which saves a follower a read. Nothing if they are large, or one is only a pointer.
local function records_to_publish(commit)
  local records, size = {}, 0
  for i, record in ipairs(commit.records or NONE) do
    records[i], size = attached(record), size + #attached(record)
  end
  return size > 0 and size <= MOST_PUBLISHED and not commit.bulk and '[' .. table.concat(records, ',') .. ']'
end

-- A watcher marked '+' follows every commit. The others hear only when the run comes to rest.
local function wake_watchers(commit, watchers, version)
  for follows, watcher in string.gmatch(watchers, '(%+?)(%x+)') do
    local records = follows == '+' and records_to_publish(commit)
    if records then notify(watcher, commit.run .. ':delta', records) end
    if commit.resting or follows == '+' then
      notify(watcher, commit.run, commit.in_parts and '' or version .. ' ' .. attached(commit.state))
    end
  end
  -- A child's requests show on the runs above it.
  for _, ancestor in ipairs((commit.resting or commit.opened) and commit.ancestors or NONE) do
    for watcher in string.gmatch(redis.call('HGET', key.head(ancestor), 'watchers') or '', '%x+') do
      notify(watcher, ancestor, '')
    end
  end
end

local function stored(version, kept, tenant) return { 'ok', version, kept, kept ~= '' and quota_of(tenant) or '' } end

-- The head names only its last commit. A worker sends no other until it has that one's reply, but another worker may,
-- and then the reply is set aside for a while.
local function set_reply_aside(commit, last, version)
  local token, kept = string.sub(last, 1, #commit.token), string.sub(last, #commit.token + 1)
  redis.call('SET', key.sent(token), version .. ' ' .. kept, 'EX', 120)
end

local function reply_set_aside(commit, tenant)
  local version, kept = string.match(redis.call('GET', key.sent(commit.token)) or '', '^(%d+) (.*)$')
  if not version then return end
  -- This reply would start a tool, which is too late once the run has ended or another worker has the step.
  if commit.starts then
    local entry = commit.entry
    if kept ~= '' then entry = { lane = commit.next.lane, id = kept, consumer = entry.consumer } end
    if not owns(entry) or redis.call('HEXISTS', key.head(commit.run), 'ended') == 1 then return end
  end
  return stored(version, kept, tenant)
end

-- A run that ends before it has opened its session leaves nothing there, and so need not wait for the cold store.
local function adds_to(session) return #session.messages > 0 or next(session.always) or session.called or session.views end

return each_input(tidying_bulk(function(commit)
  local head = key.head(commit.run)
  local version, last, committer, tenant, watchers, awaited, cancelling, agent, scopes, listed, below, has_bulk =
    unpack(redis.call('HMGET', head, 'version', 'last', 'committer', 'tenant', 'watchers', 'awaits', 'cancelling',
      'agent', 'scopes', 'listed', 'waits_below', 'has_bulk'))
  if not version then return refuse_if_cold(commit.run) or { 'gone' } end
  -- Sent twice because the reply was lost: give the same reply.
  if last and string.sub(last, 1, #commit.token) == commit.token then
    return stored(version, string.sub(last, #commit.token + 1), tenant)
  end
  local stale = tonumber(version) ~= commit.version
  local repeated = stale and reply_set_aside(commit, tenant)
  if repeated then return repeated end
  if commit.fenced and not owns(commit.entry) then return { 'lost' } end
  if stale or not is_staged(commit.run, commit.bulk) then return { 'conflict', stored_head(commit.run, true) } end
  if commit.session and adds_to(commit.session) then refuse_if_cold(commit.session.key) end
  if commit.records and not follows_journal(commit) then return { 'astray' } end
  local refusal = commit.starts and refuse_start(commit, tenant)
  if refusal then return { 'refused', refusal } end
  refusal = commit.readmit and refuse_run(commit.readmit)
  if refusal then return { 'refused', table.concat(refusal, ' ') } end

  -- A version is a time, not a count: after a failover has lost commits, a count could come to an old value again.
  version = whole(math.max(version + 1, now))
  -- A full Redis refuses a script only at a first write that allocates, so a record or the version comes first.
  if commit.rewrites or not commit.records then redis.call('HSET', head, 'version', version) end
  if commit.records then write_journal(commit) end
  local worker = commit.entry and commit.entry.consumer or ''
  if last and worker ~= committer then set_reply_aside(commit, last, whole(commit.version)) end
  if commit.new_parts or commit.old_parts then write_parts(commit, head) end
  if commit.late then note_late_record(commit.run, agent) end
  local fields = { 'version', version, 'state', attached(commit.state) }
  local function set(name, value) fields[#fields + 1], fields[#fields + 2] = name, value end
  if commit.listing and commit.listing.scopes then
    relist(commit.run, commit.listing)
    unindex_format_1(commit.run) -- it stays in format 1's list, until a reader has entered its closed requests
  elseif commit.listing and scopes then
    set('listed', list_run(commit.run, commit.listing, scopes, agent, listed, below))
  end
  if commit.opened then open_requests(commit.opened, tenant) end
  if commit.opened then review_if_stale(commit, agent) end
  if commit.gives then give_grant(commit.gives, tenant) end
  if commit.closed then list_requests(false, commit.closed, tenant) end
  if commit.unindexed then index_entries(false, commit.unindexed) end
  if commit.indexed then index_entries(true, commit.indexed) end
  if commit.history then index_history(commit.history, set) end
  for _, lock in ipairs(commit.unlocks or NONE) do unlock(lock) end
  for channel, send in pairs(commit.notify or NONE) do
    local last_seq = whole(commit.first_seq + #commit.records - 1)
    if redis.call('HSET', head, 'due:' .. channel, last_seq) == 1 then enqueue(send) end
  end
  if commit.starts then note_start(commit) end
  count_commit(commit, tenant)
  if commit.bill then charge(commit.bill, tenant) end
  if commit.files or has_bulk then settle_files(commit, tenant) end
  if commit.child then create_run(commit.child) end
  if commit.readmit then readmit(commit, agent) end
  if commit.session and commit.retried then take_back(commit.session.key, commit.run) end
  if commit.session then leave_session(commit.session, commit.run, tenant, commit.retryable) end
  for _, timer in ipairs(commit.timers or NONE) do set_timer(timer.send, timer.due) end
  for _, timer in ipairs(commit.stopped_timers or NONE) do redis.call('ZREM', key.timers, timer) end
  if commit.dead then
    bury(commit.entry, commit.dead)
  elseif commit.ack then
    acknowledge(commit.entry)
  end
  if commit.withdrawn then
    withdraw(commit.withdrawn)
    stop_waiting(commit.run)
  end
  for _, send in ipairs(commit.sends or NONE) do enqueue(send) end
  local kept = commit.next and send_next(commit) or ''

  set('last', commit.token .. kept)
  if commit.next or commit.awaits then
    set('awaits', cjson.encode(commit.next or commit.awaits))
    if not awaited then watch_over(commit.run) end
  elseif awaited and commit.awaits_nothing then
    redis.call('HDEL', head, 'awaits')
  end
  if commit.ended or (awaited and commit.awaits_nothing and not cancelling) then
    redis.call('ZREM', key.working, commit.run)
  end
  if commit.parent_awaits then note_parents_message(commit.parent_awaits) end
  if commit.cuts_short then notify('workers', 'ended', commit.run) end
  if worker ~= committer then set('committer', worker) end
  if commit.summary then set('summary', attached(commit.summary)) end
  if commit.opener then set('wants_decisions', '1') end
  -- `opener` is format 1's name for it, whose notices have another form.
  if last and worker ~= committer then redis.call('HDEL', head, 'wants_decisions', 'opener') end
  if commit.held and has_bulk then drop_bulk(commit.run, 'held') end
  keep_bulk(commit.run, commit.bulk)
  local lets_go = commit.held and attached(commit.held) == ''
  if commit.ended then
    set('ended', '1')
    redis.call('HDEL', head, lets_go and 'held' or '', 'watchers', 'wants_decisions', 'cancelling')
    redis.call('ZADD', key.ended(agent), whole(now), commit.run)
  elseif lets_go then
    redis.call('HDEL', head, 'held')
  end
  if commit.held and not lets_go then set('held', attached(commit.held)) end
  redis.call('HSET', head, unpack(fields))
  if commit.reply then give_receipt(commit, head, watchers or '') end
  if commit.resting or commit.opened or string.find(watchers or '', '+', 1, true) then
    wake_watchers(commit, watchers or '', version)
  end
  return stored(version, kept, tenant)
end))
