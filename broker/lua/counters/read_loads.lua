-- Result: { tenants and their active steps in turn, tenants and their queued steps in turn }
return each_input(function()
  return { redis.call('HGETALL', key.active), redis.call('HGETALL', key.queued) }
end)
