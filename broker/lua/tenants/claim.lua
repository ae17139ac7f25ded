-- Takes what a call needs from this partition, ahead of the commit that starts it; see broker/stores/claims.py.
-- Input: call (its name, the same at every try), token (of this try), version (of its run); lock, rate or spends.
-- Result: '', or why not: 'grant', 'rate_limited', or 'line' and the ms after which to ask again.
--@include start_guards
local SOONEST, LATEST, LEEWAY = 15, 1000, 3000

-- Those who ask are served in the order in which they first came, for as long as they keep asking.
local function wait_in_line(lock, is_taken)
  local line, patience = key.queue_for(lock.key), key.patience_for(lock.key)
  local function leave(holder)
    for _, index in ipairs({ line, patience }) do redis.call('ZREM', index, holder) end
  end
  for _, gone in ipairs(redis.call('ZRANGEBYSCORE', patience, '-inf', whole(now))) do leave(gone) end
  redis.call('ZADD', line, 'NX', whole(now), lock.holder)
  local place = redis.call('ZRANK', line, lock.holder)
  if place == 0 and not is_taken then return leave(lock.holder) end
  local since = tonumber(string.match(redis.call('HGET', key.lent, lock.key) or '', '%d+$') or now)
  local ms = math.floor(math.min(LATEST, (SOONEST + (now - since) / 10) * (place + 1)))
  redis.call('ZADD', patience, whole(now + ms + LEEWAY), lock.holder)
  for _, index in ipairs({ line, patience }) do redis.call('PEXPIRE', index, LATEST + LEEWAY) end
  return ms
end

return each_input(function(input)
  local mark, lock, rate = key.sent(input.call), input.lock, input.rate
  local earlier = redis.call('GET', mark)
  if earlier == input.token then return '' end
  if input.spends and not is_spendable(input.spends) then return 'grant' end
  local holder = lock and redis.call('GET', key.lock(lock.key))
  local ms = lock and holder ~= lock.holder and wait_in_line(lock, holder)
  if ms then return 'line ' .. whole(ms) end
  if rate and not redis.call('ZSCORE', key.rate(rate.key), input.call) and is_used_up(rate) then return 'rate_limited' end

  redis.call('SET', mark, input.token, 'EX', 600)
  redis.call('SET', key.sent(input.token), '', 'EX', 120)
  if input.spends and not earlier then spend_grant(input.spends) end
  if rate then count_start(rate, input.call) end
  if lock then
    local version = string.match(holder and redis.call('HGET', key.lent, lock.key) or '', ' (%d+) ') or 0
    redis.call('SET', key.lock(lock.key), lock.holder)
    redis.call('HSET', key.lent, lock.key, lock.holder .. ' ' .. whole(math.max(version, input.version)) .. ' ' .. whole(now))
  end
  return ''
end)
