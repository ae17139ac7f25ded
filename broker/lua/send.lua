-- Sends one message, now or from a timer.
-- Input: token, send (an encoded Send), delay (ms).
--@include lanes
return each_input(function(input)
  if not redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 120) then return end
  local send = cjson.decode(input.send)
  if input.delay > 0 then
    set_timer(input.send, now + input.delay)
    redis.call('SADD', key.delayed(send.lane), input.send)
  else
    enqueue(send)
  end
end)
