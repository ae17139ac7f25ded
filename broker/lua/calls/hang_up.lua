-- Input: ticket; seconds, to mark it for so long. Result: 1 if it is marked.
return each_input(function(input)
  if input.seconds then redis.call('SET', key.hung_up(input.ticket), '', 'EX', input.seconds) end
  return redis.call('EXISTS', key.hung_up(input.ticket))
end)
