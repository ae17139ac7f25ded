-- Stores a channel's place and notes after one attempt at a notice.
-- Input: entry, run, channel, outbox; dead ({message, reason}) if it was given up.
-- Result: 1, or 0 if the entry is another worker's or the run has been deleted.
--@include lanes
return each_input(function(input)
  local head = key.head(input.run)
  if not owns(input.entry) or redis.call('EXISTS', head) == 0 then return 0 end
  redis.call('HSET', head, 'outbox:' .. input.channel, input.outbox)
  if input.dead then
    add_dead_letter(input.entry.lane, { body = input.dead[1], run = input.run }, input.dead[2])
  end
  return 1
end)
