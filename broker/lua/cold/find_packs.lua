-- Input: numbers, or else ids. Result: each pack, or '' if it has gone; or the number of each id's pack, or 0.
--@include cold
return each_input(function(input)
  local found = {}
  for i, number in ipairs(input.numbers or NONE) do found[i] = weighed(describe_pack(number) or '') end
  for i, id in ipairs(input.ids or NONE) do found[i] = pack_of(id) or 0 end
  sought(#found)
  return found
end)
