-- Removes a tenant's counts, and what an operator set for it.
-- Input: tenant.
--@include holds
return each_input(function(input)
  local tenant = input.tenant
  redis.call('DEL', key.tallies_of(tenant), key.usage_of(tenant), key.starts(tenant))
  forget_spending(tenant)
  redis.call('HDEL', key.settings, 'set ' .. tenant, 'paused ' .. tenant)
  settings_changed()
  unpark(tenant) -- so that the steps of its deleted runs drain away
  review_hold(tenant)
end)
