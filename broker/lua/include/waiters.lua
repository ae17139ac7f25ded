-- Steps that wait for something other than a worker, such as a lock. They hold no entry and no slot meanwhile.
--@include lanes
local WAKE_AT_ONCE = 500
-- If a lock is still free this long after its first waiter was woken, that one was denied, cancelled or put off.
local PATIENCE_MS = 500

-- One that was woken and came too late keeps its place.
local function wait_for(name, entry)
  local send = set_aside(entry)
  local again, waiter = redis.call('HGET', key.head(send.run), 'waits_in') == name, cjson.encode(send)
  redis.call(again and 'LPUSH' or 'RPUSH', key.waiters(name), waiter)
  redis.call('HSET', key.head(send.run), 'waits_in', name, 'waiter', waiter)
  count_queued(entry.lane, entry.tenant, 1)
end

-- Wakes the first `at_once`, and leaves it to `tick` to wake the rest of `count` after `delay`.
local function wake_some(name, at_once, count, delay)
  for place, waiter in ipairs(redis.call('LPOP', key.waiters(name), math.min(at_once, count)) or NONE) do
    local send = cjson.decode(waiter)
    send.rank = place
    count_queued(send.lane, send.tenant, -1)
    enqueue(send)
  end
  if count <= at_once then return redis.call('HDEL', key.lines, name) end
  redis.call('HSET', key.lines, name, whole(now + delay) .. ' ' .. whole(count - at_once))
  if delay == 0 then ring('timers') end
end

local function wake_first(name)
  local count = redis.call('LLEN', key.waiters(name))
  if count > 0 then wake_some(name, 1, count, PATIENCE_MS) end
end

local function stop_waiting(run)
  local name, waiter = unpack(redis.call('HMGET', key.head(run), 'waits_in', 'waiter'))
  local send = name and waiter and cjson.decode(waiter)
  if send then count_queued(send.lane, send.tenant, -redis.call('LREM', key.waiters(name), 1, waiter)) end
end

-- Those that still cannot go on come back.
local function wake_all(name, count)
  wake_some(name, WAKE_AT_ONCE, count or redis.call('LLEN', key.waiters(name)), 0)
end

local function wake_lines_that_stand()
  local lines = redis.call('HGETALL', key.lines)
  for i = 1, #lines, 2 do
    local name, due, count = lines[i], string.match(lines[i + 1], '(%d+) (%d+)')
    if redis.call('EXISTS', key.lock(name)) == 1 then
      redis.call('HDEL', key.lines, name)
    elseif tonumber(due) <= now then
      wake_all(name, tonumber(count))
    end
  end
end
