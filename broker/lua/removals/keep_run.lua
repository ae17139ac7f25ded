-- Returns a run to retention's index, for a worker whose own retention does not agree with the step that it got.
-- Input: entry, run, agent, ended_at.
--@include lanes
return each_input(function(input)
  if not owns(input.entry) then return end
  if redis.call('EXISTS', key.head(input.run)) == 1 then
    redis.call('ZADD', key.ended(input.agent), whole(input.ended_at), input.run)
    redis.call('ZREM', key.bare(input.agent), input.run)
  end
  remove(input.entry)
end)
