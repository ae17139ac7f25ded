-- Directory. Input: cursor. Result: { next cursor, tenants and their partitions in turn }
return each_input(function(input) return redis.call('HSCAN', key.tenants, input.cursor, 'COUNT', 1000) end)
