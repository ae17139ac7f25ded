-- Putting messages into lanes, and taking entries out of them.
--@include counters
--@include rotation
local GROUP = 'workers'
local MAX_DEAD_LETTERS = 100000

local function append(send)
  local stream = key.stream(send.lane)
  if send.tenant then add_to(key.active, send.tenant, 1) end
  return redis.call('XADD', stream, '*', 'body', send.body, 'run', send.run or '', 'tenant', send.tenant or '')
end

local function count_queued(lane, tenant, amount)
  add_to(key.queued, tenant, amount)
  add_to(key.depths, lane, amount)
end

-- See resend_lost.lua.
local function watch_over(run) redis.call('ZADD', key.working, whole(now), run) end

local function enqueue(send)
  -- From here on the run starts no call, whichever of its messages a worker reads first.
  local version, ended = unpack(send.cancels and redis.call('HMGET', key.head(send.run), 'version', 'ended') or {})
  if version and not ended then
    redis.call('HSET', key.head(send.run), 'cancelling', cjson.encode(send))
    watch_over(send.run)
  end
  if send.tenant then
    local added = redis.call('ZADD', key.backlog(send.lane, send.tenant), whole(send.rank or 0), send.body)
    count_queued(send.lane, send.tenant, added)
    join_rotation(send.lane, send.tenant)
  else
    append(send)
    ring(send.lane)
  end
end

local function withdraw(send)
  count_queued(send.lane, send.tenant, -redis.call('ZREM', key.backlog(send.lane, send.tenant), send.body))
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
  return #pending(entry.lane, entry.id, entry.id, '1', entry.consumer) == 1
end

local function stored_fields(entry)
  local found = redis.call('XRANGE', key.stream(entry.lane), entry.id, entry.id)[1]
  return found and fields_of(found)
end

local function remove_all(lane, tenant, ids)
  redis.call('XACK', key.stream(lane), GROUP, unpack(ids))
  local removed = redis.call('XDEL', key.stream(lane), unpack(ids))
  if removed > 0 and tenant ~= '' then free_slots(tenant, removed) end
end

local function remove(entry) remove_all(entry.lane, entry.tenant, { entry.id }) end

local function add_dead_letter(lane, fields, reason)
  local id = redis.call('XADD', key.dead(lane), 'MAXLEN', '~', MAX_DEAD_LETTERS, '*', 'body', fields.body or '',
    'run', fields.run or '', 'tenant', fields.tenant or '', 'reason', reason)
  redis.call('SADD', key.dead_lanes, lane)
  count_in_stage('dead', lane)
  local head = fields.run and string.match(fields.run, '^run_[%w_]+$') and key.head(fields.run)
  if head and redis.call('EXISTS', head) == 1 then
    redis.call('HSET', head, 'dead', (redis.call('HGET', head, 'dead') or '') .. id .. ' ' .. lane .. '\n')
  end
end

local function bury(entry, reason)
  local fields = stored_fields(entry)
  if fields then add_dead_letter(entry.lane, fields, reason) end
  remove(entry)
end

-- Removes an entry and returns its message, to be sent again.
local function set_aside(entry)
  local fields = stored_fields(entry) or {}
  remove(entry)
  local tenant = entry.tenant ~= '' and entry.tenant or nil
  return { lane = entry.lane, body = fields.body or '', run = fields.run, tenant = tenant }
end
