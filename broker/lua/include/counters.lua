-- Numbers in hashes; schemas/counters.py names them.
-- A batch's changes are summed and written once, and a field that falls to zero is removed.
local sums = {}

local function add_to(hash, name, amount)
  local amounts = within(sums, hash)
  amounts[name] = (amounts[name] or 0) + amount
end

local function value_of(hash, name)
  return tonumber(redis.call('HGET', hash, name) or 0) + (sums[hash] and sums[hash][name] or 0)
end

on_finish(function()
  for hash, amounts in pairs(sums) do
    for name, amount in pairs(amounts) do
      if amount ~= 0 and tonumber(redis.call('HINCRBYFLOAT', hash, name, amount)) <= 0 then
        redis.call('HDEL', hash, name)
      end
    end
  end
end)

local MAX_GUARDRAIL_NAMES = 50

-- A guardrail names itself, so only the first names get fields of their own.
local function bounded(field)
  local start, name = string.match(field, '^(trip %S+ %S+ )(.*)')
  if not name or redis.call('SISMEMBER', key.guardrails, name) == 1 then return field end
  if redis.call('SCARD', key.guardrails) >= MAX_GUARDRAIL_NAMES then return start .. '(other)' end
  redis.call('SADD', key.guardrails, name)
  return field
end

local function count_in_stage(event, lane)
  add_to(key.metrics, event .. ' ' .. string.match(lane, '^[^:]*'), 1)
end

local function count_usage(tenant, name, amount)
  add_to(key.usage, name, amount)
  add_to(key.usage_of(tenant), name, amount)
end

local function count_commit(commit, tenant)
  for field, amount in pairs(commit.metrics or NONE) do add_to(key.metrics, bounded(field), amount) end
  for _, name in ipairs(commit.tallies or NONE) do
    add_to(key.tallies, name, 1)
    add_to(key.tallies_of(tenant), name, 1)
  end
  for name, amount in pairs(commit.spent or NONE) do count_usage(tenant, name, amount) end
end
