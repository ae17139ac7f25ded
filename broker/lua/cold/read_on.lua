-- Reads on in one key of an item that is to move. Input: id, tenant, role; cursor. Result: { flat, cursor }.
--@include cold_items
return each_input(function(input)
  return { read_role(key_of(input.id, input.role, input.tenant), input.role, input.cursor) }
end)
