-- Directory: a tenant's partition. It is recorded at first use, so more partitions later move nobody.
-- Input: tenant; partitions (how many the caller is set to use) to place a new tenant. Result: the partition, or -1.
--@include notices
return each_input(function(input)
  local placed = redis.call('HGET', key.tenants, input.tenant)
  if placed or not input.partitions then return tonumber(placed or -1) end
  local count = tonumber(redis.call('GET', key.partitions) or 0)
  if input.partitions > count then
    count = input.partitions
    redis.call('SET', key.partitions, count)
    ring('partitions')
  end
  placed = redis.call('HLEN', key.tenants) % count
  redis.call('HSET', key.tenants, input.tenant, placed)
  return placed
end)
