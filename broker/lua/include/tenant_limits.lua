-- A tenant's settings, and whether they let one more of its steps go to a worker.
--@include spending
local MINUTE = 60000
local DEFAULTS = { weight = 1, max_queued = 100000 }
local known_settings, nothing_is_set = {}, nil

local function settings_changed() known_settings, nothing_is_set = {}, nil end

local function overlaid(settings, stored)
  for name, value in pairs(stored and cjson.decode(stored) or {}) do settings[name] = value end
  return settings
end

-- A tenant's shards share out these limits. `undivided` keeps them as they were given.
local function shared_out(settings, place, count)
  local share = { undivided = settings, shards = count, weight = settings.weight / count }
  for _, name in ipairs({ 'max_active', 'max_queued', 'runs_per_minute' }) do
    share[name] = settings[name] and math.max(1, math.floor((settings[name] + count - 1 - place) / count))
  end
  return setmetatable(share, { __index = settings })
end

-- What an operator set lies over what the code declared, and a tenant's own over everyone's. No limit is `false`.
local function settings_of(tenant)
  if nothing_is_set == nil then nothing_is_set = redis.call('EXISTS', key.settings) == 0 end
  if nothing_is_set then return DEFAULTS end
  if not known_settings[tenant] then
    local set, declared, set_for_all, declared_for_all, paused, all_paused, shard = unpack(redis.call('HMGET',
      key.settings, 'set ' .. tenant, 'declared ' .. tenant, 'set *', 'declared *', 'paused ' .. tenant, 'paused *',
      'shard ' .. tenant))
    local settings = { weight = DEFAULTS.weight, max_queued = DEFAULTS.max_queued, paused = paused or all_paused }
    overlaid(overlaid(overlaid(overlaid(settings, declared_for_all), set_for_all), declared), set)
    known_settings[tenant] = shard and shared_out(settings, unpack(cjson.decode(shard))) or settings
  end
  return known_settings[tenant]
end

-- The name of a quota that the tenant has, the budget first, or ''.
local function quota_of(tenant)
  local settings = settings_of(tenant)
  return settings.cost_per_month and 'cost_per_month' or settings.tokens_per_day and 'tokens_per_day' or ''
end

-- A Hold (schemas/holds.py) if a quota is used up, in exactly the JSON that Python writes.
local function hold_of(tenant)
  local settings = settings_of(tenant)
  local function hold(quota, day) return '{"quota":"' .. quota .. '","until":' .. whole(day * 86400) .. '}' end
  local cost, tokens = 0, 0
  if settings.shards then cost, tokens = spent_elsewhere(tenant) end
  local budget = settings.cost_per_month and math.floor(settings.cost_per_month * BILLIONTHS + 0.5)
  if budget and cost + cost_this_month(tenant) >= budget then return hold('cost_per_month', next_month()) end
  if settings.tokens_per_day and tokens + value_of(key.tokens_today, tenant) >= settings.tokens_per_day then
    return hold('tokens_per_day', today + 1)
  end
end

local function held_line(tenant) return 'quota:' .. tenant end

local function count_held(tenant) return redis.call('LLEN', key.waiters(held_line(tenant))) end

-- How many steps may go now.
local function allowance(tenant)
  local settings = settings_of(tenant)
  if settings.paused then return 0 end
  return settings.max_active and math.max(0, settings.max_active - value_of(key.active, tenant)) or math.huge
end

-- Counts a run's start against `runs_per_minute`. Returns nothing, or the time from which it may start.
local function throttle_start(tenant)
  local limit, starts = settings_of(tenant).runs_per_minute, key.starts(tenant)
  local oldest = redis.call('LLEN', starts) >= limit and tonumber(redis.call('LINDEX', starts, whole(limit - 1)))
  if oldest and oldest + MINUTE > now then return oldest + MINUTE end
  redis.call('LPUSH', starts, whole(now))
  redis.call('LTRIM', starts, 0, whole(limit - 1))
  redis.call('PEXPIRE', starts, MINUTE)
end
