-- What can stop a call from starting that its run's head does not know. Checked in the commit that records the start.
local function refuse_start(commit)
  -- The cancellation is on its way down to this run.
  for _, ancestor in ipairs(commit.ancestors or {}) do
    if redis.call('HEXISTS', key.head(ancestor), 'ended') == 1 then return 'orphaned' end
  end
  local rate = commit.rate
  if rate and redis.call('ZCOUNT', key.rate(rate.key), '(' .. whole(now - rate.window), '+inf') >= rate.count then
    return 'rate_limited'
  end
  return false
end

local function note_start(commit)
  local rate = commit.rate
  if rate then
    redis.call('ZREMRANGEBYSCORE', key.rate(rate.key), '-inf', whole(now - rate.window))
    redis.call('ZADD', key.rate(rate.key), whole(now), commit.token)
    redis.call('PEXPIRE', key.rate(rate.key), whole(rate.window))
  end
end
