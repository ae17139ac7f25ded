-- What each tenant spends, by day, agent and model. A batch reads and writes a tenant's month once.
--@include counters
local COST, TOKENS, CALLS = 1, 2, 3 -- places in Counts; see schemas/spending.py

-- A month is named by the number of its first day. This is Howard Hinnant's civil_from_days.
local function month_of(day)
  local of_era = (day + 719468) % 146097
  local leap_days = math.floor(of_era / 1460) - math.floor(of_era / 36524) + math.floor(of_era / 146096)
  local year = math.floor((of_era - leap_days) / 365)
  local of_year = of_era - (365 * year + math.floor(year / 4) - math.floor(year / 100))
  return day - of_year + math.floor((153 * math.floor((5 * of_year + 2) / 153) + 2) / 5)
end

local function next_month() return month_of(month_of(today) + 31) end

local function spending_in(month, tenant) return key.spending(whole(month) .. ':' .. tenant) end

-- In billionths.
local function cost_this_month(tenant)
  return tonumber(redis.call('HGET', spending_in(month_of(today), tenant), 'cost') or 0)
end

-- This month's cost and today's tokens in the tenant's other partitions, as a worker has last read them.
local function spent_elsewhere(tenant)
  local day, cost, tokens = string.match(redis.call('HGET', key.spent_elsewhere, tenant) or '0 0 0', '(%d+) (%d+) (%d+)')
  return month_of(tonumber(day)) == month_of(today) and tonumber(cost) or 0, tonumber(day) == today and tonumber(tokens) or 0
end

local function added(stored, counts)
  local sum, place = {}, 0
  for amount in string.gmatch(stored or '', '%d+') do
    place = place + 1
    sum[place] = tonumber(amount)
  end
  for i, amount in ipairs(counts) do sum[i] = string.format('%.0f', (sum[i] or 0) + amount) end
  return table.concat(sum, ' ')
end

local function open_month(month, tenant)
  local expiry, spenders = whole((next_month() + USAGE_KEPT_DAYS) * DAY), key.spenders(whole(month))
  redis.call('PEXPIREAT', spending_in(month, tenant), expiry)
  redis.call('HSET', spenders, tenant, '')
  redis.call('PEXPIREAT', spenders, expiry)
end

local charged = {} -- tenant -> field of its month -> counts

on_finish(function()
  for tenant, rows in pairs(charged) do
    local month, fields, written, cost, tokens = month_of(today), {}, {}, 0, 0
    for field in pairs(rows) do table.insert(fields, field) end
    local stored = redis.call('HMGET', spending_in(month, tenant), 'cost', unpack(fields))
    for i, field in ipairs(fields) do
      written[2 * i - 1], written[2 * i] = field, added(stored[i + 1], rows[field])
      cost, tokens = cost + rows[field][COST], tokens + rows[field][TOKENS]
    end
    redis.call('HSET', spending_in(month, tenant), 'cost', added(stored[1], { cost }), unpack(written))
    if not stored[1] then open_month(month, tenant) end
    if tokens > 0 and redis.call('HINCRBY', key.tokens_today, tenant, whole(tokens)) == tokens then
      redis.call('PEXPIREAT', key.tokens_today, whole(midnight))
    end
  end
end)

local function charge(bill, tenant)
  for _, each in ipairs(bill.charges) do
    local row = within(within(charged, tenant), whole(today) .. '\t' .. bill.agent .. '\t' .. each.model)
    for i, amount in ipairs(each.counts) do row[i] = (row[i] or 0) + amount end
    count_usage(tenant, 'llm_calls', each.counts[CALLS])
    count_usage(tenant, 'total_tokens', each.counts[TOKENS])
    count_usage(tenant, 'cost', each.counts[COST] / BILLIONTHS)
  end
end

local function forget_spending(tenant)
  for _, hash in ipairs({ key.tokens_today, key.spent_elsewhere }) do redis.call('HDEL', hash, tenant) end
  local month, oldest = month_of(today), month_of(today - USAGE_KEPT_DAYS)
  while month >= oldest do
    redis.call('UNLINK', spending_in(month, tenant))
    redis.call('HDEL', key.spenders(whole(month)), tenant)
    month = month_of(month - 1)
  end
end
