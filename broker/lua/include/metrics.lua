-- The counters behind /metrics. Their fields are described in schemas/counters.py.
--@include counters
local MAX_GUARDRAIL_NAMES = 50

-- A guardrail names itself, so only the first names get fields of their own.
local function bounded(field)
  local start, name = string.match(field, '^(trip %S+ %S+ )(.*)')
  if not name or redis.call('SISMEMBER', key.guardrails, name) == 1 then return field end
  if redis.call('SCARD', key.guardrails) >= MAX_GUARDRAIL_NAMES then return start .. '(other)' end
  redis.call('SADD', key.guardrails, name)
  return field
end

local function count_all(counts)
  for field, amount in pairs(counts) do add_to(key.metrics, bounded(field), amount) end
end

local function count_in_stage(event, lane)
  add_to(key.metrics, event .. ' ' .. string.match(lane, '^[^:]*'), 1)
end
