-- Lets a pack name an object that has been read back, or without `pack` removes it. Its last object becomes litter.
-- Input: keeper, number, shelf, settle (ms until that is deleted); pack (encoded); since, the time of its oldest item.
--@include cold_index
--@include keeper
local function object_of(pack) return string.match(pack, '"store":"(%x+)"') .. ' ' .. string.match(pack, '"object":"(.-)"') end

return each_input(as_keeper(function(input)
  local number, before = input.number, redis.call('HGET', key.packs, input.number)
  if before == (input.pack or false) then return end
  if before then redis.call('ZADD', key.litter, whole(now + input.settle), '1 ' .. object_of(before)) end
  if not input.pack then
    for _, hash in ipairs({ key.packs, key.pack_sizes }) do redis.call('HDEL', hash, number) end
    for _, index in ipairs({ key.untidy, key.packs_from(input.shelf) }) do redis.call('ZREM', index, number) end
    return
  end
  redis.call('ZREM', key.litter, '2 ' .. object_of(input.pack))
  redis.call('HSET', key.packs, number, input.pack)
  redis.call('ZADD', key.packs_from(input.shelf), whole(input.since), number)
  redis.call('ZREM', key.untidy, number)
  review_tidiness(number)
  add_to(key.metrics, 'cold writes', 1)
end))
