-- Queues a decision for the approval actor, once for each ballot id.
-- Input: run, ballot (its id), body, keep (seconds to remember it); tenant if the caller is confined to one;
--        digest, of the decision, if the id comes from an idempotency key.
-- Result: {'unknown'}; or {'conflict', the digest that this id came with before};
-- or {'sent', the receipt if there is one already, else '', its StoredHead if replicas may lack the decision}
--@include heads
--@include lanes
--@include replication
local MAX_HANDED_OVER = 16384

-- The worker that opened the request gets the entry, already claimed, with its notice. That saves it a round trip.
-- If the notice is lost or the worker has hung, the entry is reclaimed after its lease like any other.
local function hand_over(send)
  local wanted, opener = unpack(redis.call('HMGET', key.head(send.run), 'wants_decisions', 'committer'))
  if not (wanted and opener) or #send.body > MAX_HANDED_OVER then return false end
  if redis.call('PUBSUB', 'NUMSUB', channel_of(opener))[2] == 0 then return false end
  local length = redis.call('XLEN', key.stream(send.lane))
  if length > 0 and length ~= pending(send.lane)[1] then return false end -- older entries go first
  local head = stored_head(send.run, true)
  -- Unchecked text is not published.
  if head[3] ~= '' or #head[2] + #head[4] > MAX_HANDED_OVER then head = NO_HEAD end
  local row = table.concat(delivery_row(append(send), send, 1, head), '\t')
  read_new(send.lane, opener, 1)
  notify(opener, 'entry', partition .. '\t' .. send.lane .. '\t' .. row)
  return true
end

return each_input(function(input)
  -- The digest is kept with the run, since a decision may wait for a worker for longer than `keep`.
  local head, field = key.head(input.run), 'digest:' .. input.ballot
  local agent, tenant, digest = unpack(redis.call('HMGET', head, 'agent', 'tenant', field))
  if not agent or (input.tenant and input.tenant ~= tenant) then return { 'unknown' } end
  if digest and digest ~= input.digest then return { 'conflict', digest } end
  local stored = may_replicate() and stored_head(input.run) or nil
  local receipt = redis.call('GET', key.receipt(input.ballot))
  if receipt then return { 'sent', receipt, stored } end

  redis.call('SET', key.receipt(input.ballot), '', 'EX', input.keep)
  if input.digest then redis.call('HSET', head, field, input.digest) end
  local send = { lane = APPROVAL_LANES .. agent, body = input.body, run = input.run }
  if not hand_over(send) then enqueue(send) end
  return { 'sent', '', stored }
end)
