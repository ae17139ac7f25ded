-- Works out which agents are retired: no live worker has them, and the fleet has moved on.
-- The answer lapses with the heartbeats, so a fleet that is down retires nothing.
local CENSUS_EVERY = 2500
local FORGOTTEN_AFTER = 3600000
-- Apps that share a namespace come back from a restart one by one, and the first must not retire the others' agents.
local RESTART_GRACE = 120000
local RECENTLY = 600000

local function census_is_due() return redis.call('PTTL', key.retired) < HEARTBEAT_VALID - CENSUS_EVERY end

-- By agent, its workers' latest heartbeat and how many of them live; and when each live worker joined.
local function count_workers(leaving)
  local heard, serving, joins = {}, {}, {}
  local expiries = redis.call('ZRANGE', key.worker_expiries, 0, -1, 'WITHSCORES')
  for i = 1, #expiries, 2 do
    local id, expiry = expiries[i], tonumber(expiries[i + 1])
    local card = cjson.decode(redis.call('HGET', key.workers, id) or '{"agents":[]}')
    local live = expiry > now and id ~= leaving
    if live then table.insert(joins, card.joined or 0) end
    for _, agent in ipairs(card.agents) do
      heard[agent] = math.max(heard[agent] or 0, id == leaving and now or expiry - HEARTBEAT_VALID)
      if live then serving[agent] = (serving[agent] or 0) + 1 end
    end
  end
  return heard, serving, joins
end

local function moved_on(joins, seen, shared)
  local grace = seen - shared < RECENTLY and RESTART_GRACE or 0
  for _, joined in ipairs(joins) do
    if (joined > seen or now - seen > FORGOTTEN_AFTER) and now - joined >= grace then return true end
  end
  return false
end

local function take_census(leaving)
  local heard, serving, joins = count_workers(leaving)
  local retired = {}
  for _, agent in ipairs(redis.call('HKEYS', key.agents)) do
    local noted = redis.call('HGET', key.agents_seen, agent)
    local seen, shared = string.match(noted or '', '(%d+) (%d+)')
    -- An agent with no record and no worker dates from format 1, and may be another app's that is being upgraded.
    seen = math.max(tonumber(seen or heard[agent] or now), heard[agent] or 0)
    shared = tonumber(shared or heard[agent] and 0 or now)
    if serving[agent] and serving[agent] < #joins then shared = now end
    if not serving[agent] and moved_on(joins, seen, shared) then table.insert(retired, agent) end
    local record = whole(seen) .. ' ' .. whole(shared)
    if record ~= noted then redis.call('HSET', key.agents_seen, agent, record) end
  end
  redis.call('SET', key.retired, retired[1] and cjson.encode(retired) or '[]', 'PX', HEARTBEAT_VALID)
end
