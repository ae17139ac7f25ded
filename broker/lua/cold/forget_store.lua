-- Gives up the litter of a store that is lost, and its address once no pack is left in it. Input: keeper, store.
--@include keeper
return each_input(as_keeper(function(input)
  for _, entry in ipairs(redis.call('ZRANGE', key.litter, 0, -1)) do
    if string.match(entry, '^%d (%x+)') == input.store then redis.call('ZREM', key.litter, entry) end
  end
  for _, pack in ipairs(redis.call('HVALS', key.packs)) do
    if string.find(pack, input.store, 1, true) then return end
  end
  redis.call('HDEL', key.cold_stores, input.store)
end))
