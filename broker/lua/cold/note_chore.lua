-- Input: keeper, and one of: deleted (litter); packed (a shelf), stuck and ms; pack, shelf, and since unless it has no
--        items left; put_off (a pack); failure, or '' if the store works.
--@include counters
--@include keeper
local LATE_WRITE_MS = 600000

return each_input(as_keeper(function(input)
  if input.deleted then
    redis.call('ZREM', key.litter, input.deleted)
    -- A write that had timed out, or whose keeper had stood still, may yet arrive.
    local object = string.match(input.deleted, '^2( .*)')
    if object then redis.call('ZADD', key.litter, whole(now + LATE_WRITE_MS), '1' .. object) end
  elseif input.packed then
    redis.call('SET', key.packed(input.packed), input.stuck, 'PX', input.ms)
  elseif input.since then
    redis.call('ZADD', key.packs_from(input.shelf), 'XX', whole(input.since), input.pack)
  elseif input.pack then
    redis.call('ZREM', key.packs_from(input.shelf), input.pack)
  elseif input.put_off then
    redis.call('ZADD', key.untidy, 'XX', whole(now), input.put_off)
  elseif input.failure == '' then
    redis.call('HDEL', key.cold_state, 'failure')
  else
    redis.call('HSET', key.cold_state, 'failure', input.failure)
    add_to(key.metrics, 'cold failures', 1)
  end
end))
