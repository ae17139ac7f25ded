-- The heartbeat. XCLAIM checks no owner, so without the look first a thawed worker would steal its entries back.
-- Input: lane, consumer, ids (in order, 1,000 at most). Result: how many were renewed.
--@include lanes
return each_input(function(input)
  local wanted, owned = {}, {}
  for _, id in ipairs(input.ids) do wanted[id] = true end
  for _, entry in ipairs(pending(input.lane, input.ids[1], input.ids[#input.ids], 1000000, input.consumer)) do
    if wanted[entry[1]] then table.insert(owned, entry[1]) end
  end
  local renewed = #owned
  if renewed > 0 then
    table.insert(owned, 'JUSTID')
    redis.call('XCLAIM', key.stream(input.lane), GROUP, input.consumer, 0, unpack(owned))
  end
  return renewed
end)
