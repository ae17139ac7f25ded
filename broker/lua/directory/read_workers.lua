-- Directory. Result: the encoded WorkerCard of each worker whose heartbeat is still valid.
return each_input(function()
  local cards = {}
  for i, id in ipairs(redis.call('ZRANGEBYSCORE', key.worker_expiries, '(' .. whole(now), '+inf')) do
    cards[i] = redis.call('HGET', key.workers, id)
  end
  return cards
end)
