-- Input: tenant.
-- Result: { its settings in force, its totals as names and values, tokens today, active, queued, open requests,
--           billionths this month, held runs, its Hold or '' }
--@include tenant_limits
return each_input(function(input)
  local tenant = input.tenant
  local settings = {}
  for name, value in pairs(settings_of(tenant).undivided or settings_of(tenant)) do settings[name] = value or nil end
  return {
    cjson.encode(settings),
    redis.call('HGETALL', key.usage_of(tenant)),
    value_of(key.tokens_today, tenant),
    value_of(key.active, tenant),
    value_of(key.queued, tenant),
    redis.call('ZCARD', key.pending_of(tenant)),
    string.format('%.0f', cost_this_month(tenant)),
    count_held(tenant),
    hold_of(tenant) or '',
  }
end)
