-- Sends a run's outstanding message again if it is nowhere to be found, as after an XDEL or a DEL by hand.
-- Input: age (ms since a run was last looked at), lanes (all that hold tenants' steps). Result: the runs it mended.
--@include lanes

local AT_ONCE = 1000
-- More, and something is wrong with the run itself. Its dead letters then say what.
local MOST_RESENDS = 5
-- A step that was put off comes back sooner than this.
local PUT_OFF_MS = 6000

local scanned, put_off = {}, nil

-- The runs that have an entry in the lane, and how many entries each tenant has.
local function scan(lane)
  if not scanned[lane] then
    local runs, tenants = {}, {}
    for _, entry in ipairs(redis.call('XRANGE', key.stream(lane), '-', '+')) do
      local fields = fields_of(entry)
      runs[fields.run or ''], tenants[fields.tenant or ''] = true, (tenants[fields.tenant or ''] or 0) + 1
    end
    scanned[lane] = { runs = runs, tenants = tenants }
  end
  return scanned[lane]
end

local function is_put_off(send)
  if not put_off then
    put_off = {}
    for _, timer in ipairs(redis.call('ZRANGEBYSCORE', key.timers, '-inf', whole(now + PUT_OFF_MS))) do
      put_off[cjson.decode(timer).body or ''] = true
    end
  end
  return put_off[send.body]
end

local function is_lost(send, waits_in)
  if send.tenant and redis.call('ZSCORE', key.backlog(send.lane, send.tenant), send.body) then return false end
  if waits_in and redis.call('EXISTS', key.waiters(waits_in)) == 1 then return false end
  local due = tonumber(string.match(send.body, '"at":(%d+)') or 0)
  return due <= now and not scan(send.lane).runs[send.run] and not is_put_off(send)
end

-- The lost step still counts: as active if it was in a stream, else as queued.
local function uncount(send, lanes)
  local in_streams = 0
  for _, lane in ipairs(lanes) do in_streams = in_streams + (scan(lane).tenants[send.tenant] or 0) end
  if value_of(key.active, send.tenant) > in_streams then
    free_slots(send.tenant, 1)
  else
    count_queued(send.lane, send.tenant, -1)
  end
end

return each_input(function(input)
  local mended = {}
  for _, run in ipairs(redis.call('ZRANGEBYSCORE', key.working, '-inf', whole(now - input.age), 'LIMIT', 0, AT_ONCE)) do
    local head = key.head(run)
    local awaits, cancelling, first, waits_in, ended =
      unpack(redis.call('HMGET', head, 'awaits', 'cancelling', 'first', 'waits_in', 'ended'))
    local cancel = cancelling and cancelling ~= '1' and cancelling
    if ended or not (cancel or awaits) then
      redis.call('ZREM', key.working, run)
    else
      redis.call('ZADD', key.working, whole(now), run)
      local send = cjson.decode(cancel or awaits)
      if (cancel or not first) and is_lost(send, not cancel and waits_in) then
        if redis.call('HINCRBY', head, 'resent', 1) > MOST_RESENDS then
          redis.call('ZREM', key.working, run)
        else
          if send.tenant then uncount(send, input.lanes) end
          enqueue(send)
          table.insert(mended, run)
        end
      end
    end
  end
  return mended
end)
