-- Gives back what claim.lua took, unless the call has claimed it again since.
-- Input: version (the run's, up to which a claim is void), locks; call, token and rate for a start that was refused.
--@include start_guards
return each_input(function(input)
  if input.call and redis.call('GET', key.sent(input.call)) ~= input.token then return end
  if input.rate then redis.call('ZREM', key.rate(input.rate.key), input.call) end
  for _, lock in ipairs(input.locks) do
    local holder, version = string.match(redis.call('HGET', key.lent, lock.key) or '', '^(%S+) (%d+)')
    if holder == lock.holder and tonumber(version) <= input.version then unlock(lock) end
  end
end)
