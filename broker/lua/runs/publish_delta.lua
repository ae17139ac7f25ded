-- Passes model text to those who follow a run. It is not stored: the whole reply goes into the journal.
-- Input: run, delta. Result: the followers, so that the sender can start over for a new one.
--@include notices
return each_input(function(input)
  local followers = {}
  for follower in string.gmatch(redis.call('HGET', key.head(input.run), 'watchers') or '', '%+(%x+)') do
    notify(follower, input.run .. ':delta', input.delta)
    table.insert(followers, follower)
  end
  return table.concat(followers)
end)
