-- What can stop a call from starting that its run's head does not know. Checked in the commit that records the start.
--@include grants
--@include waiters
local stamp -- looked up once for a whole batch

local function newer_rules(commit)
  stamp = stamp or redis.call('GET', key.rules_revision) or '0'
  return commit.rules and commit.rules < tonumber(stamp) and stamp
end

local function is_over(run)
  local version, ended, cancelling = unpack(redis.call('HMGET', key.head(run), 'version', 'ended', 'cancelling'))
  return not version or ended or cancelling
end

local function is_used_up(rate)
  return redis.call('ZCOUNT', key.rate(rate.key), '(' .. whole(now - rate.window), '+inf') >= rate.count
end

local function count_start(rate, name)
  redis.call('ZREMRANGEBYSCORE', key.rate(rate.key), '-inf', whole(now - rate.window))
  redis.call('ZADD', key.rate(rate.key), whole(now), name)
  redis.call('PEXPIRE', key.rate(rate.key), whole(rate.window))
end

local function refuse_start(commit, tenant)
  -- The cancellation is on its way down to this run.
  for _, ancestor in ipairs(commit.ancestors or {}) do
    if is_over(ancestor) then return 'orphaned' end
  end
  -- An early start comes with another step's commit. That step is not the one to set aside.
  local early = commit.keep_next
  if is_over(commit.run) then
    if not early then remove(commit.entry) end -- the queued cancellation ends the run
    return 'waiting'
  end
  if newer_rules(commit) then return 'rules ' .. stamp end
  if commit.spends and not is_spendable(commit.spends) then return 'grant' end
  if early and allowance(tenant) == 0 then return 'not_now' end
  if settings_of(tenant).paused then
    enqueue(set_aside(commit.entry))
    return 'waiting'
  end
  for _, tool in ipairs(nothing_is_set and {} or commit.starts) do
    local paused = redis.call('HMGET', key.settings, 'tool ' .. tool .. ' ' .. tenant, 'tool ' .. tool .. ' *')
    if paused[1] or paused[2] then
      if early then return 'not_now' end
      wait_for('tool:' .. tool, commit.entry)
      return 'waiting'
    end
  end
  local lock = commit.lock
  if lock and (redis.call('GET', key.lock(lock.key)) or lock.holder) ~= lock.holder then
    wait_for(lock.key, commit.entry)
    return 'waiting'
  end
  return commit.rate and is_used_up(commit.rate) and 'rate_limited'
end

local function unlock(lock)
  if redis.call('GET', key.lock(lock.key)) == lock.holder then
    redis.call('DEL', key.lock(lock.key))
    redis.call('HDEL', key.lent, lock.key)
    wake_first(lock.key)
  end
end

local function note_start(commit)
  if commit.spends then spend_grant(commit.spends) end
  if commit.thread then
    redis.call('SADD', key.thread(commit.thread), commit.starts[1])
    redis.call('EXPIRE', key.thread(commit.thread), 86400)
    redis.call('SET', key.last_taker(commit.entry.lane), commit.entry.consumer, 'EX', 600)
  end
  if commit.lock then
    redis.call('SET', key.lock(commit.lock.key), commit.lock.holder)
    redis.call('HDEL', key.lent, commit.lock.key)
    redis.call('HDEL', key.head(commit.run), 'waits_in')
  end
  if commit.rate then count_start(commit.rate, commit.token) end
end
