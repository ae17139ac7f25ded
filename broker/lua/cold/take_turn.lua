-- Takes or renews the keeper's turn for `ms`, or with 0 gives it up. Input: keeper, ms, renews. Result: 1 if it has it.
return each_input(function(input)
  redis.call('DEL', KEYS[1]) -- see keeper.lua
  local holder = redis.call('GET', key.keeper)
  if holder ~= input.keeper and (holder or input.renews) then return 0 end
  if input.ms == 0 then redis.call('DEL', key.keeper) else redis.call('SET', key.keeper, input.keeper, 'PX', input.ms) end
  return 1
end)
