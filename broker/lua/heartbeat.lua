-- Directory: a worker says that it is alive, or without a card that it has stopped. Drops some that fell silent.
-- Input: id; card (an encoded WorkerCard), valid (ms for which it counts as alive).
local function forget(id)
  redis.call('HDEL', key.workers, id)
  redis.call('ZREM', key.worker_expiries, id)
end

return each_input(function(input)
  if not input.card then return forget(input.id) end
  redis.call('HSET', key.workers, input.id, input.card)
  redis.call('ZADD', key.worker_expiries, whole(now + input.valid), input.id)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key.worker_expiries, '-inf', whole(now), 'LIMIT', 0, 100)) do
    forget(id)
  end
end)
