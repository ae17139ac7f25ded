-- Input: run, channel. Result: its encoded Outbox.
return each_input(function(input)
  return redis.call('HGET', key.head(input.run), 'outbox:' .. input.channel) or '{}'
end)
