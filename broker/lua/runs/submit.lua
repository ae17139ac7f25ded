-- Accepts a run.
-- Input: new (a NewRun); digest, of its body, if it has an idempotency key; bulk; shards.
-- Result: {'ok', run id, 1 if replicas may lack it}, which is an earlier run's id if the key has been used;
-- or {'conflict'} if that was with another body; or {'busy', id of the run that has the session};
-- or {'full', the tenant's max_queued}; or {'unstaged'} if some of its bulk is missing; or {'misplaced'}.
--@include bulk
--@include cold
--@include files
--@include new_run
--@include replication
--@include shards

-- The client looks for this mark, and not for the run, which may have ended and been deleted by then.
local function accepted(new, run)
  if not may_replicate() then return { 'ok', run, 0 } end
  redis.call('SET', key.sent(new.run), '', 'EX', 120)
  return { 'ok', run, 1 }
end

-- And the digest of its body, which a run that was stored in format 1 lacks.
local function earlier_run(idempotency)
  if not idempotency then return end
  local run = redis.call('GET', key.idempotency(idempotency))
  if run then return run, redis.call('HGET', key.head(run), 'digest') end
  return cold_run_of(idempotency)
end

return each_input(tidying_bulk(function(input)
  local new = input.new
  if redis.call('EXISTS', key.head(new.run)) == 1 then return accepted(new, new.run) end
  local earlier, digest = earlier_run(new.idempotency)
  if earlier then
    if digest and input.digest and not begins(input.digest, digest) then return { 'conflict' } end
    return accepted(new, earlier)
  end
  if is_misplaced(new.tenant, input.shards, new.session) then return { 'misplaced' } end
  local ahead = new.session and new.on_busy ~= 'enqueue' and redis.call('LRANGE', key.session_queue(new.session), 0, -1)
  local refusal = refuse_run(new)
  if refusal then return refusal end

  if not is_staged(new.run, input.bulk) then return { 'unstaged' } end
  create_run(new)
  if new.files then give_run_files(new.run, new.files, input.bulk, new.tenant, 'held') end
  keep_bulk(new.run, input.bulk)
  for _, run in ipairs(ahead or {}) do
    local cancel = cjson.encode({ op = 'cancel', run = run, note = 'a newer message took over its session' })
    local lane = APPROVAL_LANES .. redis.call('HGET', key.head(run), 'agent')
    enqueue({ lane = lane, body = cancel, run = run, cancels = true })
  end
  if new.idempotency then
    redis.call('SET', key.idempotency(new.idempotency), new.run)
    redis.call('HSET', key.head(new.run), 'idempotency', new.idempotency)
  end
  if input.digest then redis.call('HSET', key.head(new.run), 'digest', input.digest) end
  return accepted(new, new.run)
end))
