-- Looks for an earlier write on the connection that will WAIT for replicas. WAIT covers only its own connection's
-- writes, so this writes something; a replica that has that write has all that was found here.
-- Input, one of: run, for its StoredHead; sent, a token; ballot, and the receipt that it should have, if any;
--                cancelled, a run; revoked, a bearer token's id.
-- Result: the head, or '1'; '' if it is not there.
--@include heads
local function holds(input)
  if input.sent then return redis.call('EXISTS', key.sent(input.sent)) == 1 end
  if input.revoked then
    return redis.call('HEXISTS', key.tokens, input.revoked) + redis.call('EXISTS', key.chat_token(input.revoked)) == 0
  end
  if input.ballot then
    local receipt = redis.call('GET', key.receipt(input.ballot))
    return receipt and (input.receipt == '' or input.receipt == receipt)
  end
  if input.cancelled then
    local version, ended, cancelling =
      unpack(redis.call('HMGET', key.head(input.cancelled), 'version', 'ended', 'cancelling'))
    return not version or ended or cancelling
  end
end

return each_input(function(input)
  redis.call('SET', key.replica_mark, now, 'EX', 60)
  if input.run then return stored_head(input.run) end
  return holds(input) and '1' or ''
end, true)
