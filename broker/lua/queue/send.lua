-- Sends one message, now or from a timer.
-- Input: token, send (an encoded Send), delay (ms).
--@include lanes
return each_input(function(input)
  if not redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 120) then return end
  local send = cjson.decode(input.send)
  if input.delay > 0 then
    -- Timers are a set, so without its token a message delayed twice would arrive once.
    send.token = input.token
    local timer = cjson.encode(send)
    set_timer(timer, now + input.delay)
    redis.call('SADD', key.delayed(send.lane), timer)
  else
    enqueue(send)
  end
end)
