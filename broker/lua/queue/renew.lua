-- The heartbeat. XCLAIM checks no owner, so without the look first a thawed worker would steal its entries back.
-- Input: lane, consumer; ids (in order), or without them all of the consumer's. Result: how many were renewed.
--@include lanes
local CLAIM_AT_ONCE = 1000

return each_input(function(input)
  local ids, wanted, owned = input.ids or { '-', '+' }, {}, {}
  for _, id in ipairs(ids) do wanted[id] = true end
  for _, entry in ipairs(pending(input.lane, ids[1], ids[#ids], 1000000, input.consumer)) do
    if wanted[entry[1]] or not input.ids then table.insert(owned, entry[1]) end
  end
  for first = 1, #owned, CLAIM_AT_ONCE do
    local some = { unpack(owned, first, math.min(first + CLAIM_AT_ONCE - 1, #owned)) }
    table.insert(some, 'JUSTID')
    redis.call('XCLAIM', key.stream(input.lane), GROUP, input.consumer, 0, unpack(some))
  end
  return #owned
end)
