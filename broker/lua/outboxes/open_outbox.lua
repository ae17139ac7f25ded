-- Lets one entry at a time deliver a run's notices to a channel: a retried dead letter is a second one.
-- The turn is an entry's for as long as the entry exists, so it passes on with a reclaim and needs no expiry.
-- Input: entry, run, channel. Result: the encoded Outbox, or '' if it is not this entry's turn.
--@include lanes
return each_input(function(input)
  local head, entry = key.head(input.run), input.entry
  if not owns(entry) or redis.call('EXISTS', head) == 0 then return '' end
  local sender, mine = redis.call('HGET', head, 'sender:' .. input.channel), entry.id .. ' ' .. entry.lane
  if sender and sender ~= mine then
    local id, lane = string.match(sender, '^(%S+) (.*)$')
    if stored_fields({ id = id, lane = lane }) then return '' end
  end
  redis.call('HSET', head, 'sender:' .. input.channel, mine)
  return redis.call('HGET', head, 'outbox:' .. input.channel) or '{}'
end)
