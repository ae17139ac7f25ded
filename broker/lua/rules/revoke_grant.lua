-- Input: token, id; tenant if the caller is confined to one; send, the Send that has it journaled.
-- Result: 1 if there was such a grant.
--@include grants
--@include lanes
return each_input(function(input)
  if redis.call('EXISTS', key.sent(input.token)) == 1 then return 1 end
  if not is_spendable(input.id) then return 0 end
  if input.tenant and input.tenant ~= redis.call('HGET', key.grant(input.id), 'tenant') then return 0 end
  redis.call('SET', key.sent(input.token), '', 'EX', 120)
  remove_grant(input.id)
  if input.send then enqueue(input.send) end
  return 1
end)
