-- Wake-ups over pub/sub, one '<topic> <text>' a line. They may be lost, so whoever waits for one also polls.
local notices, rung = {}, {}

local function channel_of(listener) return namespace .. ':notices:' .. listener end

local function notify(listener, topic, text) table.insert(within(notices, listener), topic .. ' ' .. text) end

-- Tells the workers that a lane has work, or with 'timers' that a timer is due sooner than they thought.
local function ring(lane)
  if not rung[lane] then
    rung[lane] = true
    notify('workers', partition, lane)
  end
end

on_finish(function()
  for listener, lines in pairs(notices) do
    redis.call('PUBLISH', channel_of(listener), table.concat(lines, '\n'))
  end
end)
