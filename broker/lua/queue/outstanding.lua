-- All that is left to do, seen at one moment, for a test's clock.
-- Input: lanes. Result: { when the next timer is due or 0, 1 if a backlog waits its turn, { { lane, id, run }, ... } }
--@include lanes
return each_input(function(input)
  local backlog, entries = 0, {}
  for _, lane in ipairs(input.lanes) do
    backlog = math.max(backlog, redis.call('EXISTS', key.rotation(lane)))
    for _, entry in ipairs(redis.call('XRANGE', key.stream(lane), '-', '+')) do
      table.insert(entries, { lane, entry[1], fields_of(entry).run or '' })
    end
  end
  return { tonumber(redis.call('ZRANGE', key.timers, 0, 0, 'WITHSCORES')[2] or 0), backlog, entries }
end)
