-- Takes a failed run back among the live ones. It waits for its session as a new run does, and cancels no other.
--@include new_run
local function readmit(commit, agent)
  local head = key.head(commit.run)
  local left = redis.call('HGET', head, 'left')
  if left then redis.call('HSET', head, 'to_take_back', left) end
  redis.call('HDEL', head, 'ended', 'left', 'saved', 'resent', 'waits_in')
  redis.call('HSET', head, 'watchers', '')
  redis.call('ZREM', key.ended(agent), commit.run)
  redis.call('ZREM', key.bare(agent), commit.run)
  redis.call('SET', key.sent(commit.token), '', 'EX', 120) -- for the client to look for on the replicas
  queue_first(commit.readmit)
end
