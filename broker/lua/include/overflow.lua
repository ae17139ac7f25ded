-- Notices for a channel that has its share of a worker's slots. They wait in line, and hold no entry and no slot.
--@include lanes
local function overflowing(lane) return key.waiters('channels:' .. lane) end
local function overflow_of(lane, channel) return key.waiters('notices:' .. lane .. ':' .. channel) end

local function join_overflow(entry, channel)
  redis.call('SADD', overflowing(entry.lane), channel)
  redis.call('RPUSH', overflow_of(entry.lane, channel), cjson.encode(set_aside(entry)))
  add_to(key.depths, entry.lane, 1)
end

local function leave_overflow(lane, channel, count)
  for _ = 1, count do
    local send = redis.call('LPOP', overflow_of(lane, channel))
    if not send then return redis.call('SREM', overflowing(lane), channel) end
    add_to(key.depths, lane, -1)
    enqueue(cjson.decode(send))
  end
end
