-- Steps that wait for something other than a worker, such as a lock. They hold no entry and no slot meanwhile.
--@include lanes
local function wait_for(name, entry)
  local send = set_aside(entry)
  redis.call('RPUSH', key.waiters(name), cjson.encode(send))
  if send.run then redis.call('HSET', key.head(send.run), 'waits_in', name) end
  count_queued(entry.lane, entry.tenant, 1)
end

-- All of them, since the first may have been cancelled. Those that still cannot go on come back.
local function wake_waiters(name)
  for place, waiter in ipairs(redis.call('LRANGE', key.waiters(name), 0, -1)) do
    local send = cjson.decode(waiter)
    send.rank = place
    count_queued(send.lane, send.tenant, -1)
    enqueue(send)
  end
  redis.call('DEL', key.waiters(name))
end
