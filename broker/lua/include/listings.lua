-- The indexes that lists read. A member is '<scope> <agent> <kind> <id>', with tabs between, and all have one score.
-- A run's kind is its status, and a request's its tool. A head names its scopes; see schemas/listings.py.
local function change_index(command, index, scopes, entry)
  local arguments = {}
  for scope in string.gmatch(scopes, '[^ !]+') do
    if command == 'ZADD' then table.insert(arguments, '0') end
    table.insert(arguments, scope .. '\t' .. entry)
  end
  redis.call(command, index, unpack(arguments))
end

local function index_run(command, run, scopes, agent, status)
  if status ~= 'interrupted' then scopes = string.match(scopes, '^[^!]*') end
  change_index(command, key.run_index, scopes, agent .. '\t' .. status .. '\t' .. run)
end

-- Only by tenant and for all, which are the first two scopes.
local function index_requests(command, requests, scopes, agent)
  for listing, tool in pairs(scopes and requests or NONE) do
    change_index(command, key.request_index, string.match(scopes, '^%S+ %x+'), agent .. '\t' .. tool .. '\t' .. listing)
  end
end

-- A run whose sub-agent waits for a person is listed as interrupted too.
local function list_run(run, listing)
  local head = key.head(run)
  local scopes, agent, was, below = unpack(redis.call('HMGET', head, 'scopes', 'agent', 'listed', 'waits_below'))
  scopes = scopes or listing.scopes
  if not scopes then return end
  local status = listing.status == 'running' and (below or '') ~= '' and 'interrupted' or listing.status
  if status ~= was then
    if was then index_run('ZREM', run, scopes, agent, was) end
    index_run('ZADD', run, scopes, agent, status)
    redis.call('HSET', head, 'listed', status, unpack(was and NONE or { 'scopes', scopes }))
  end
  index_requests('ZADD', listing.requests, scopes, agent)
  for _, ancestor in ipairs(listing.ancestors or NONE) do
    local state, others = unpack(redis.call('HMGET', key.head(ancestor), 'state', 'waits_below'))
    if state then
      local waiting = string.gsub(others or '', run, '') .. (listing.status == 'interrupted' and run or '')
      redis.call('HSET', key.head(ancestor), 'waits_below', waiting)
      list_run(ancestor, { status = cjson.decode(state).status })
    end
  end
end

local function close_requests(requests, tenant, scopes, agent)
  for listing in pairs(requests) do
    redis.call('ZREM', key.pending, listing)
    redis.call('ZREM', key.pending_of(tenant), listing)
  end
  index_requests('ZREM', requests, scopes, agent)
end

local function leave_format_1_lists(run, tenant)
  redis.call('ZREM', key.format_1_runs, run)
  redis.call('ZREM', key.format_1_runs_of(tenant), run)
end
