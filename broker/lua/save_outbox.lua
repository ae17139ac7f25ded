-- Stores a channel's place and notes after one attempt at a notice.
-- Input: entry, run, channel, outbox, one_off (a retried dead letter); dead ({message, reason}) if it was given up.
-- Result: 1, or 0 if the entry is another worker's or the run has been deleted.
--@include lanes
return each_input(function(input)
  local head = key.head(input.run)
  if not owns(input.entry) or redis.call('EXISTS', head) == 0 then return 0 end
  -- A one-off must not set back the place of a delivery that is under way.
  if not input.one_off or redis.call('HEXISTS', head, 'due:' .. input.channel) == 0 then
    redis.call('HSET', head, 'outbox:' .. input.channel, input.outbox)
  end
  if input.dead then
    add_dead_letter(input.entry.lane, { body = input.dead[1], run = input.run }, input.dead[2])
  end
  return 1
end)
