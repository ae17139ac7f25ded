-- After a delivery, tidies its turn away and calls the next messages from the channel's line.
-- Input: entry, run, channel, room (how many to call).
--@include overflow
return each_input(function(input)
  local head, entry, sender = key.head(input.run), input.entry, 'sender:' .. input.channel
  if redis.call('HGET', head, sender) == entry.id .. ' ' .. entry.lane and not stored_fields(entry) then
    redis.call('HDEL', head, sender)
  end
  leave_overflow(entry.lane, input.channel, input.room)
end)
