-- From now on an identical call is a new one.
-- Input: run; ticket, if that depends on this caller not having hung up.
--@include cold
return each_input(function(input)
  if input.ticket and redis.call('EXISTS', key.hung_up(input.ticket)) == 1 then return end
  local idempotency = redis.call('HGET', key.head(input.run), 'idempotency')
  if idempotency then
    redis.call('DEL', key.idempotency(idempotency))
    redis.call('HDEL', key.head(input.run), 'idempotency')
  else
    refuse_if_cold(input.run)
  end
end)
