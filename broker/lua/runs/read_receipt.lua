-- Says what became of a decision that came with an idempotency key, and sends nothing.
-- Input: run, ballot (its id); tenant if the caller is confined to one.
-- Result: {'unsent'}; {'forgotten'} if it was stored and no receipt is kept; or {'sent', its receipt, or '' until then}
--@include cold
return each_input(function(input)
  local tenant, digest = unpack(redis.call('HMGET', key.head(input.run), 'tenant', 'digest:' .. input.ballot))
  if not tenant then refuse_if_cold(input.run, input.tenant) end
  if not digest or (input.tenant and input.tenant ~= tenant) then return { 'unsent' } end
  local receipt = redis.call('GET', key.receipt(input.ballot))
  return receipt and { 'sent', receipt } or { 'forgotten' }
end)
