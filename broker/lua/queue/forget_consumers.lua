-- Deletes a lane's consumers that hold nothing. Deleting one that holds entries would lose them.
-- Input: lane.
--@include lanes
return each_input(function(input)
  local claimed = pending(input.lane)
  if #claimed == 0 then return end
  local busy = {}
  for _, holder in ipairs(claimed[4] or {}) do busy[holder[1]] = true end
  for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', key.stream(input.lane), GROUP)) do
    local name = fields_of({ '', consumer }).name
    if not busy[name] then redis.call('XGROUP', 'DELCONSUMER', key.stream(input.lane), GROUP, name) end
  end
end)
