-- Accepts a run.
-- Input: NewRun. Result: {'ok', run id}, which is an earlier run's if the idempotency key has been used;
-- or {'busy', id of the run that has the session}; or {'full', the tenant's max_queued}.
--@include new_run
return each_input(function(new)
  if redis.call('EXISTS', key.head(new.run)) == 1 then return { 'ok', new.run } end
  local earlier = new.idempotency and redis.call('GET', key.idempotency(new.idempotency))
  if earlier then return { 'ok', earlier } end
  local ahead = new.session and new.on_busy ~= 'enqueue' and redis.call('LRANGE', key.session_queue(new.session), 0, -1)
  if ahead and ahead[1] and new.on_busy == 'reject' then return { 'busy', ahead[1] } end
  local max_queued = settings_of(new.tenant).max_queued
  if max_queued and value_of(key.queued, new.tenant) >= max_queued then return { 'full', whole(max_queued) } end

  create_run(new)
  for _, run in ipairs(ahead or {}) do
    local cancel = cjson.encode({ op = 'cancel', run = run, note = 'a newer message took over its session' })
    local lane = 'approval:' .. redis.call('HGET', key.head(run), 'agent')
    enqueue({ lane = lane, body = cancel, run = run, cancels = true })
  end
  if new.idempotency then
    redis.call('SET', key.idempotency(new.idempotency), new.run)
    redis.call('HSET', key.head(new.run), 'idempotency', new.idempotency)
  end
  return { 'ok', new.run }
end)
