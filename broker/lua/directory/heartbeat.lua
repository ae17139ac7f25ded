-- Directory: a worker says that it is alive, or without a card that it has stopped. Drops some that fell silent.
-- Input: id; card (an encoded WorkerCard), valid (ms for which it counts as alive).
--@include census
local function forget(id)
  redis.call('HDEL', key.workers, id)
  redis.call('ZREM', key.worker_expiries, id)
end

return each_input(function(input)
  if not input.card then
    take_census(input.id)
    return forget(input.id)
  end
  -- The card gains the time at which Redis first heard from this worker, whose own clock may be wrong.
  local joined = string.match(redis.call('HGET', key.workers, input.id) or '', '^{"joined":(%d+)')
  redis.call('HSET', key.workers, input.id, '{"joined":' .. (joined or whole(now)) .. ',' .. string.sub(input.card, 2))
  redis.call('ZADD', key.worker_expiries, whole(now + input.valid), input.id)
  if not joined or census_is_due() then take_census() end
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key.worker_expiries, '-inf', whole(now), 'LIMIT', 0, 100)) do
    forget(id)
  end
end)
