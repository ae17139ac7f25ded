-- A tenant's settings, and whether they let one more of its steps go to a worker.
--@include counters
local MINUTE = 60000
-- Ranks from here up are runs that have not started; see schemas/steps.py.
local UNSTARTED = 1e13
local known_settings = {}

-- What an operator set comes before what the code declared, and a tenant's own before everyone's.
local function settings_of(tenant)
  if not known_settings[tenant] then
    local found = redis.call('HMGET', key.settings, 'set ' .. tenant, 'declared ' .. tenant, 'set *', 'declared *',
      'paused ' .. tenant, 'paused *')
    local stored = found[1] or found[2] or found[3] or found[4]
    known_settings[tenant] = stored and cjson.decode(stored) or { weight = 1, max_queued = 100000 }
    known_settings[tenant].paused = found[5] or found[6]
  end
  return known_settings[tenant]
end

-- How many steps may go now; when none may, also the time at which to look again, if no event will say so.
local function allowance(tenant, lane)
  local settings = settings_of(tenant)
  if settings.paused then return 0 end
  if settings.tokens_per_day and string.sub(lane, 1, 6) == 'model:'
    and tonumber(redis.call('HGET', key.tokens_today, tenant) or 0) >= settings.tokens_per_day then
    return 0, midnight
  end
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
