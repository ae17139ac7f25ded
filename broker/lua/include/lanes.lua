-- Putting messages into lanes, and taking entries out of them.
--@include notices
local GROUP = 'workers'
local MAX_DEAD_LETTERS = 100000

local function append(send)
  local stream = key.stream(send.lane)
  return redis.call('XADD', stream, '*', 'body', send.body, 'run', send.run or '', 'tenant', send.tenant or '')
end

local function join_rotation(lane, tenant)
  local rotation = key.rotation(lane)
  if not redis.call('ZSCORE', rotation, tenant) then
    local clock = tonumber(redis.call('HGET', key.clocks, lane) or 0)
    redis.call('ZADD', rotation, clock + 1, tenant)
    ring(lane)
  end
end

local function enqueue(send)
  if send.tenant then
    redis.call('ZADD', key.backlog(send.lane, send.tenant), whole(send.rank or 0), send.body)
    join_rotation(send.lane, send.tenant)
  else
    append(send)
    ring(send.lane)
  end
end

local function set_timer(send, due)
  redis.call('ZADD', key.timers, whole(due), send)
  -- Workers look at the timers every second anyway.
  if due - now < 1500 then ring('timers') end
end

-- A stream has no group before its first read, or after a flush.
local function pending(lane, ...)
  local found = redis.pcall('XPENDING', key.stream(lane), GROUP, ...)
  return type(found) == 'table' and not found.err and found or {}
end

local function read_new(lane, consumer, count)
  local stream = key.stream(lane)
  local found = redis.pcall('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', stream, '>')
  if type(found) == 'table' and found.err then
    redis.call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
    found = redis.call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', stream, '>')
  end
  if not found or #found == 0 then return {} end
  -- fakeredis leaves out the outer list.
  return found[2] or found[1][2]
end

local function fields_of(entry)
  local fields = {}
  for i = 1, #entry[2], 2 do fields[entry[2][i]] = entry[2][i + 1] end
  return fields
end

local function owns(entry)
  return #pending(entry.lane, entry.id, entry.id, 1, entry.consumer) == 1
end

local function stored_fields(entry)
  local found = redis.call('XRANGE', key.stream(entry.lane), entry.id, entry.id)[1]
  return found and fields_of(found)
end

local function remove(entry)
  local stream = key.stream(entry.lane)
  redis.call('XACK', stream, GROUP, entry.id)
  redis.call('XDEL', stream, entry.id)
end

local function add_dead_letter(lane, fields, reason)
  redis.call('XADD', key.dead(lane), 'MAXLEN', '~', MAX_DEAD_LETTERS, '*', 'body', fields.body or '',
    'run', fields.run or '', 'tenant', fields.tenant or '', 'reason', reason)
  redis.call('SADD', key.dead_lanes, lane)
end

local function bury(entry, reason)
  local fields = stored_fields(entry)
  if fields then add_dead_letter(entry.lane, fields, reason) end
  remove(entry)
end
