-- Removes a dead letter, and with `retry` sends its message again.
-- Input: token, lane, id, retry; channel, if the letter is that channel's catch-up message.
-- Result: 1, or 0 if someone else has settled it.
--@include lanes
return each_input(function(input)
  -- Sent twice because the reply was lost: give the same reply.
  if redis.call('EXISTS', key.sent(input.token)) == 1 then return 1 end
  local dead = key.dead(input.lane)
  local entry = redis.call('XRANGE', dead, input.id, input.id)[1]
  if not entry then return 0 end
  local fields = fields_of(entry)

  redis.call('SET', key.sent(input.token), '', 'EX', 120)
  if input.retry then
    local tenant = fields.tenant ~= '' and fields.tenant or nil
    enqueue({ lane = input.lane, body = fields.body, run = fields.run, tenant = tenant })
  elseif input.channel then
    -- While this is set, commits take it that the message is still out, and send no other.
    redis.call('HDEL', key.head(fields.run), 'due:' .. input.channel)
  end
  redis.call('XDEL', dead, input.id)
  if redis.call('XLEN', dead) == 0 then redis.call('SREM', key.dead_lanes, input.lane) end
  return 1
end)
