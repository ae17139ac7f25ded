-- One process at a time changes a partition's objects; see broker/cold/keeper.py.
-- A full Redis refuses a script only at a first write that allocates, and this work is what makes room.
local function as_keeper(handle)
  return function(input)
    redis.call('DEL', KEYS[1])
    if redis.call('GET', key.keeper) ~= input.keeper then return 'lost' end
    return handle(input)
  end
end
