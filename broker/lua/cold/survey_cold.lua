-- What there is to do. Ages are in ms.
-- Input: slack; full (a pack's items); shelves, each with its name, `after` if it moves and `keep` if it expires.
-- Result: { shelves to pack, {shelf, pack} to take expired items from, packs to tidy, 1 if there is litter or a failure }
local function first_due(index, age, count)
  return redis.call('ZRANGEBYSCORE', index, '-inf', whole(now - age), 'LIMIT', 0, count)
end

return each_input(function(input)
  local packing, expiring = {}, {}
  for _, shelf in ipairs(input.shelves) do
    local index, oldest = prefix .. shelf.name, shelf.keep and whole(now - shelf.keep)
    local due = shelf.after and redis.call('ZCOUNT', index, oldest and '(' .. oldest or '-inf', whole(now - shelf.after)) or 0
    local stuck = due > 0 and redis.call('GET', key.packed(shelf.name))
    if due > 0 and (not stuck or due >= stuck + input.full) then table.insert(packing, shelf.name) end
    local pack = shelf.keep and first_due(key.packs_from(shelf.name), shelf.keep + input.slack, 1)[1]
    -- Not faster than retention deals with them.
    if pack and redis.call('ZCOUNT', index, '-inf', oldest) < input.full then table.insert(expiring, { shelf.name, pack }) end
  end
  local other = #first_due(key.litter, 0, 1) + redis.call('HEXISTS', key.cold_state, 'failure')
  return { packing, expiring, first_due(key.untidy, input.slack, 4), other }
end)
