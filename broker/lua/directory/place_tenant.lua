-- Directory: a tenant's partitions. The first is recorded at first use, so more partitions later move nobody.
-- Input: tenant; partitions (how many the caller is set to use) to place a new tenant;
--        needs (how many there must be); shards, to store them if those that are stored `were` as given.
-- Result: { its first partition or -1, its Shards or '' }
--@include notices
local function have_partitions(wanted)
  local count = tonumber(redis.call('GET', key.partitions) or 0)
  if wanted <= count then return count end
  redis.call('SET', key.partitions, wanted)
  ring('partitions')
  return wanted
end

return each_input(function(input)
  local placed, shards = redis.call('HGET', key.tenants, input.tenant), redis.call('HGET', key.shards, input.tenant) or ''
  if input.needs then have_partitions(input.needs) end
  if input.shards and input.were == shards then
    shards = input.shards
    redis.call('HSET', key.shards, input.tenant, shards)
  end
  if not placed and input.partitions then
    placed = redis.call('HLEN', key.tenants) % have_partitions(input.partitions)
    redis.call('HSET', key.tenants, input.tenant, placed)
  end
  return { tonumber(placed or -1), shards }
end)
