-- Input: lane, id. Result: {body, run, tenant, reason}, or {} if there is no such letter.
--@include lanes
return each_input(function(input)
  local entry = redis.call('XRANGE', key.dead(input.lane), input.id, input.id)[1]
  if not entry then return {} end
  local fields = fields_of(entry)
  return { fields.body, fields.run, fields.tenant, fields.reason }
end)
