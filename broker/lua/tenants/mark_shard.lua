-- Tells a partition its place among a tenant's. From then on it refuses what a client that knows of fewer would begin.
-- Input: tenant, place, count.
--@include tenant_limits
return each_input(function(input)
  if (settings_of(input.tenant).shards or 1) >= input.count then return end
  redis.call('HSET', key.settings, 'shard ' .. input.tenant, cjson.encode({ input.place, input.count }))
  settings_changed()
end)
