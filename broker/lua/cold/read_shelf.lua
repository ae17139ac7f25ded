-- Input: shelf, from and to (times), skip, count. Result: its members and their times, in turn.
return each_input(function(input)
  local from, to = '(' .. whole(input.from), whole(input.to)
  return redis.call('ZRANGEBYSCORE', prefix .. input.shelf, from, to, 'WITHSCORES', 'LIMIT', input.skip, input.count)
end)
