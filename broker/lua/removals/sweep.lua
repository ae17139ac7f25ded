-- Retention. Each run that is old enough leaves its index and gets a step, so any worker may sweep and none is missed.
-- Input: agents; ages in ms for payloads, runs and sessions; note (for the steps). Result: 1 if more is due.
--@include sessions
local AT_ONCE = 500
local more = 0

local function older_than(index, age)
  local due = redis.call('ZRANGEBYSCORE', index, '-inf', whole(now - age), 'WITHSCORES', 'LIMIT', 0, AT_ONCE)
  if #due == 2 * AT_ONCE then more = 1 end
  return due
end

local function send_due(agent, index, age, op, note, next_index)
  local lane, due = APPROVAL_LANES .. agent, older_than(index, age)
  -- Decisions share this lane, and must not wait behind years of old runs.
  if #due > 0 and redis.call('XLEN', key.stream(lane)) > AT_ONCE then
    more = 1
    return
  end
  for i = 1, #due, 2 do
    -- Removing first lets the script go on when Redis is full.
    redis.call('ZREM', index, due[i])
    if next_index then redis.call('ZADD', next_index, due[i + 1], due[i]) end
    local step = { op = op, run = due[i], at = tonumber(due[i + 1]), note = note }
    enqueue({ lane = lane, body = cjson.encode(step), run = due[i] })
  end
end

return each_input(function(input)
  for _, agent in ipairs(input.agents) do
    if input.runs then
      send_due(agent, key.ended(agent), input.runs, 'delete', input.note)
      send_due(agent, key.bare(agent), input.runs, 'delete', input.note)
    end
    if input.payloads then
      send_due(agent, key.ended(agent), input.payloads, 'drop_payloads', input.note, key.bare(agent))
    end
  end
  local idle = input.sessions and older_than(key.sessions_by_age, input.sessions) or {}
  for i = 1, #idle, 2 do
    local session, tenant = string.match(idle[i], '^(%x+) (.*)$')
    if redis.call('EXISTS', key.session_queue(session)) == 0 then
      forget_session(session, tenant)
    else
      redis.call('ZADD', key.sessions_by_age, whole(now), idle[i])
    end
  end
  return more
end)
