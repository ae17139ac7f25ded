-- Queues a decision for the approval actor, once for each ballot id.
-- Input: run, ballot (its id), body, keep (seconds to remember it); tenant if the caller is confined to one;
--        digest, of the decision, if the id comes from an idempotency key.
-- Result: {'unknown'}; or {'conflict', the digest that this id came with before};
-- or {'sent', the receipt if there is one already, else '', the run's state if replicas may lack the decision, else ''}
--@include lanes
--@include replication
local MAX_HANDED_OVER = 16384

-- The worker that opened the request gets the entry, already claimed, with its notice. That saves it a round trip.
-- If the notice is lost or the worker has hung, the entry is reclaimed after its lease like any other.
local function hand_over(send)
  local head = key.head(send.run)
  local wanted, opener, version, state, held =
    unpack(redis.call('HMGET', head, 'opener', 'committer', 'version', 'state', 'held'))
  if not (wanted and opener) or held or #state + #send.body > MAX_HANDED_OVER then return false end
  if redis.call('PUBSUB', 'NUMSUB', channel_of(opener))[2] == 0 then return false end
  local length = redis.call('XLEN', key.stream(send.lane))
  if length > 0 and length ~= pending(send.lane)[1] then return false end -- older entries go first
  local id = append(send)
  read_new(send.lane, opener, 1)
  notify(opener, 'entry', table.concat({ partition, send.lane, id, version, send.body, state }, '\t'))
  return true
end

return each_input(function(input)
  -- The digest is kept with the run, since a decision may wait for a worker for longer than `keep`.
  local head, field = key.head(input.run), 'digest:' .. input.ballot
  local agent, tenant, digest = unpack(redis.call('HMGET', head, 'agent', 'tenant', field))
  if not agent or (input.tenant and input.tenant ~= tenant) then return { 'unknown' } end
  if digest and digest ~= input.digest then return { 'conflict', digest } end
  local state = may_replicate() and redis.call('HGET', head, 'state') or ''
  local receipt = redis.call('GET', key.receipt(input.ballot))
  if receipt then return { 'sent', receipt, state } end

  redis.call('SET', key.receipt(input.ballot), '', 'EX', input.keep)
  if input.digest then redis.call('HSET', head, field, input.digest) end
  local send = { lane = 'approval:' .. agent, body = input.body, run = input.run }
  if not hand_over(send) then enqueue(send) end
  return { 'sent', '', state }
end)
