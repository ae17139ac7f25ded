-- Counts calls that no commit has carried, as when their step went to another worker or their run was deleted.
-- Input: token, run, tenant, bill.
--@include spending
return each_input(function(input)
  local erased = redis.call('EXISTS', key.head(input.run)) + redis.call('EXISTS', key.usage_of(input.tenant)) == 0
  if not erased and redis.call('SET', key.sent(input.token), '', 'NX', 'EX', 600) then
    charge(input.bill, input.tenant)
  end
end)
