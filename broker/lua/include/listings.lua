-- The indexes that lists read. A member is '<scope> <agent> <kind> <id>', with tabs between, and all have one score.
-- A run's kind is its status, and its head names its scopes; see schemas/listings.py and schemas/request_index.py.
local MEMBERS_AT_ONCE = 2000
local changes = {} -- index -> member -> whether it is in. A batch's are written together.

on_finish(function()
  for index, members in pairs(changes) do
    local adding, removing = {}, {}
    for member, present in pairs(members) do
      local list = present and adding or removing
      if present then list[#list + 1] = '0' end
      list[#list + 1] = member
    end
    for command, list in pairs({ ZADD = adding, ZREM = removing }) do
      for from = 1, #list, MEMBERS_AT_ONCE do
        redis.call(command, index, unpack(list, from, math.min(from + MEMBERS_AT_ONCE - 1, #list)))
      end
    end
  end
end)

local function each_run_member(run, scopes, agent, status, use)
  for only_waiting, scope in string.gmatch(scopes, '(!?)([^ !]+)') do
    if only_waiting == '' or status == 'interrupted' then
      use(key.run_index, scope .. '\t' .. agent .. '\t' .. status .. '\t' .. run)
    end
  end
end

local function each_entry_member(entry, use)
  local terms, rest = string.match(entry, '^([^\t]*)(.*)$')
  for term in string.gmatch(terms, '[^ ]+') do use(key.request_index, term .. rest) end
end

local function enter(index, member) within(changes, index)[member] = true end
local function strike(index, member) within(changes, index)[member] = false end

local function index_run(present, run, scopes, agent, status)
  each_run_member(run, scopes, agent, status, present and enter or strike)
end

local function list_requests(present, listings, tenant)
  for _, listing in ipairs(listings) do
    within(changes, key.pending)[listing], within(changes, key.pending_of(tenant))[listing] = present, present
  end
end

local function index_entries(present, entries)
  for _, entry in ipairs(entries) do each_entry_member(entry, present and enter or strike) end
end

-- The head names its closed requests' entries, for its deletion.
local function index_history(entries, set_in_head)
  index_entries(true, entries)
  for _, entry in ipairs(entries) do set_in_head('closed:' .. entry, '') end
end

-- A worker of format 1 changes requests and leaves the index as it is, so its run's head says what was entered.
local function unindex_format_1(run)
  local entered = redis.call('HGET', key.head(run), 'entered')
  if not entered then return end
  index_entries(false, cjson.decode(entered))
  redis.call('HDEL', key.head(run), 'entered')
end

local relist

-- Returns its status in the index, for the head's `listed`. While its sub-agent waits for a person, so does a run.
local function list_run(run, listing, scopes, agent, was, below)
  local goes_on = listing.status == 'running' or listing.status == 'queued'
  local status = goes_on and (below or '') ~= '' and 'interrupted' or listing.status
  if was then index_run(false, run, scopes, agent, was) end
  index_run(true, run, scopes, agent, status)
  for _, ancestor in ipairs(listing.ancestors or NONE) do
    local state, others = unpack(redis.call('HMGET', key.head(ancestor), 'state', 'waits_below'))
    if state then
      local waiting = string.gsub(others or '', run, '') .. (listing.status == 'interrupted' and run or '')
      redis.call('HSET', key.head(ancestor), 'waits_below', waiting)
      relist(ancestor, { status = cjson.decode(state).status or 'queued' })
    end
  end
  return status
end

-- The long way, for a run whose head is not at hand or that may be in no index yet.
function relist(run, listing)
  local head = key.head(run)
  local scopes, agent, was, below, tenant =
    unpack(redis.call('HMGET', head, 'scopes', 'agent', 'listed', 'waits_below', 'tenant'))
  scopes = scopes or listing.scopes
  if not scopes then return end
  redis.call('HSET', head, 'scopes', scopes, 'listed', list_run(run, listing, scopes, agent, was, below))
  list_requests(true, listing.requests or NONE, tenant)
end

local function leave_format_1_lists(run, tenant)
  redis.call('ZREM', key.format_1_runs, run)
  redis.call('ZREM', key.format_1_runs_of(tenant), run)
end
