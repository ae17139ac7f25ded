-- A piece of a large item that is on its way back. It expires unless thaw.lua takes it up.
-- Input: token, number, role, values.
--@include cold_items
return each_input(function(input)
  local arrived, staged = key.thawing(input.token, ''), key.thawing(input.token, input.role)
  if redis.call('SADD', arrived, input.number) == 1 then write_role(staged, input.role, input.values) end
  for _, name in ipairs({ arrived, staged }) do redis.call('EXPIRE', name, 600) end
end)
