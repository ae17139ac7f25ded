-- Queues a decision for the approval actor, once for each ballot id.
-- Input: run, ballot (its id), body, keep (seconds to remember it); tenant if the caller is confined to one;
--        digest, of the decision, if the id comes from an idempotency key.
-- Result: {'unknown'}; or {'conflict', the digest that this id came with before};
-- or {'sent', the receipt if there is one already, else '', its StoredHead if replicas may lack the decision}
--@include cold
--@include hand_over
--@include replication

-- To the worker that opened the request.
local function hand_to_opener(send)
  local wanted, opener = unpack(redis.call('HMGET', key.head(send.run), 'wants_decisions', 'committer'))
  if not (wanted and opener) then return false end
  local length = redis.call('XLEN', key.stream(send.lane))
  return (length == 0 or length == pending(send.lane)[1]) and hand_over(send, opener) -- older entries go first
end

return each_input(function(input)
  -- The digest is kept with the run, since a decision may wait for a worker for longer than `keep`.
  local head, field = key.head(input.run), 'digest:' .. input.ballot
  local agent, tenant, digest = unpack(redis.call('HMGET', head, 'agent', 'tenant', field))
  if not agent then refuse_if_cold(input.run, input.tenant) end
  if not agent or (input.tenant and input.tenant ~= tenant) then return { 'unknown' } end
  if digest and digest ~= input.digest then return { 'conflict', digest } end
  local stored = may_replicate() and stored_head(input.run) or nil
  local receipt = redis.call('GET', key.receipt(input.ballot))
  if receipt then return { 'sent', receipt, stored } end

  redis.call('SET', key.receipt(input.ballot), '', 'EX', input.keep)
  if input.digest then redis.call('HSET', head, field, input.digest) end
  local send = { lane = APPROVAL_LANES .. agent, body = input.body, run = input.run }
  if not hand_to_opener(send) then enqueue(send) end
  return { 'sent', '', stored }
end)
