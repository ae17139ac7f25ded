-- Directory: permits for calls to one model, shared by all workers. A permit lapses unless its worker renews it.
-- Input: name, lease (ms), release, renew and want (lists of tokens); max_concurrent; calls_per_minute.
-- Result: how many of `want`, from its start, were granted.
--@include notices
local MINUTE = 60000

return each_input(function(input)
  local held, calls = key.permits(input.name), key.model_calls(input.name)
  redis.call('ZREMRANGEBYSCORE', held, '-inf', whole(now))
  redis.call('ZREMRANGEBYSCORE', calls, '-inf', whole(now - MINUTE))
  for _, token in ipairs(input.release) do redis.call('ZREM', held, token) end
  for _, token in ipairs(input.renew) do redis.call('ZADD', held, 'XX', whole(now + input.lease), token) end
  local granted = 0
  for _, token in ipairs(input.want) do
    -- A token that is there already was granted by a call whose reply was lost.
    if not redis.call('ZSCORE', held, token) then
      if input.max_concurrent and redis.call('ZCARD', held) >= input.max_concurrent then break end
      if input.calls_per_minute and redis.call('ZCARD', calls) >= input.calls_per_minute then break end
      redis.call('ZADD', held, whole(now + input.lease), token)
      if input.calls_per_minute then redis.call('ZADD', calls, whole(now), token) end
    end
    granted = granted + 1
  end
  redis.call('PEXPIRE', held, whole(input.lease))
  redis.call('PEXPIRE', calls, MINUTE)
  if #input.release > granted then notify('workers', 'permits', input.name) end
  return granted
end)
