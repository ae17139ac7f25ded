-- Queues a decision for the approval actor, once for each ballot id.
-- Input: run, ballot (its id), body, keep (seconds to remember it); tenant if the caller is confined to one.
-- Result: {'unknown'}, or {'sent', the receipt if there is one already, else ''}
--@include lanes
return each_input(function(input)
  local agent, tenant = unpack(redis.call('HMGET', key.head(input.run), 'agent', 'tenant'))
  if not agent or (input.tenant and input.tenant ~= tenant) then return { 'unknown' } end
  local receipt = redis.call('GET', key.receipt(input.ballot))
  if receipt then return { 'sent', receipt } end

  redis.call('SET', key.receipt(input.ballot), '', 'EX', input.keep)
  enqueue({ lane = 'approval:' .. agent, body = input.body, run = input.run })
  return { 'sent', '' }
end)
