-- Returns an entry to its lane as a new message, so that it does not count as a failed delivery.
-- Input: entry, delay (ms). With rank, it takes its old place at once and its tenant's whole backlog waits the delay.
--@include lanes
return each_input(function(input)
  if not owns(input.entry) then return end
  local send = set_aside(input.entry)
  if input.rank then
    send.rank = input.rank
    redis.call('SET', key.hold(send.lane, send.tenant), '', 'PX', input.delay, 'NX')
    enqueue(send)
  elseif input.delay > 0 then
    set_timer(cjson.encode(send), now + input.delay)
  else
    enqueue(send)
  end
end)
