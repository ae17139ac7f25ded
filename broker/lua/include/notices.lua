-- Wake-ups over pub/sub, one '<topic> <text>' a line. They may be lost, so whoever waits for one also polls.
local notices, rung = {}, {}

-- On a cluster a channel belongs to this partition's slot, so that no other node has to hear of it.
local is_sharded = string.sub(KEYS[2], -1) == 's'

local function channel_of(listener) return (is_sharded and prefix or namespace .. ':') .. 'notices:' .. listener end

local function is_listening(listener)
  return redis.call('PUBSUB', is_sharded and 'SHARDNUMSUB' or 'NUMSUB', channel_of(listener))[2] > 0
end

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
    redis.call(is_sharded and 'SPUBLISH' or 'PUBLISH', channel_of(listener), table.concat(lines, '\n'))
  end
end)
