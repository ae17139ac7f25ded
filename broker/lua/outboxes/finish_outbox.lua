-- Ends a delivery, unless a commit has added a notice meanwhile: that commit sent no message, as this one was out.
-- Input: entry, run, channel, seq (how far it has got), one_off. Result: 1 if it is over, 0 if there is more.
--@include lanes
return each_input(function(input)
  if not owns(input.entry) then return 1 end
  if not input.one_off then
    local head, due = key.head(input.run), 'due:' .. input.channel
    if tonumber(redis.call('HGET', head, due) or 0) > input.seq then return 0 end
    redis.call('HDEL', head, due)
  end
  remove(input.entry)
  return 1
end)
