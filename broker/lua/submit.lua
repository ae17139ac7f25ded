-- Accepts a run.
-- Input: NewRun. Result: {'ok', run id}, which is an earlier run's if the idempotency key has been used.
--@include new_run
return each_input(function(new)
  if redis.call('EXISTS', key.head(new.run)) == 1 then return { 'ok', new.run } end
  local earlier = new.idempotency and redis.call('GET', key.idempotency(new.idempotency))
  if earlier then return { 'ok', earlier } end

  create_run(new)
  if new.idempotency then redis.call('SET', key.idempotency(new.idempotency), new.run) end
  return { 'ok', new.run }
end)
