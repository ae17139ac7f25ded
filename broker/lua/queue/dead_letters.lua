-- Input: limit (for each lane); lane and id for that letter alone.
-- Result: { {lane, id, body, run, tenant, reason}, ... }, oldest first in each lane.
--@include lanes
return each_input(function(input)
  local letters, from, to = {}, input.id or '-', input.id or '+'
  for _, lane in ipairs(input.lane and { input.lane } or redis.call('SMEMBERS', key.dead_lanes)) do
    for _, entry in ipairs(redis.call('XRANGE', key.dead(lane), from, to, 'COUNT', input.limit)) do
      local fields = fields_of(entry)
      table.insert(letters, { lane, entry[1], fields.body, fields.run, fields.tenant, fields.reason })
    end
  end
  return letters
end)
