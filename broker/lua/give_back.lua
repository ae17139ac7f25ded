-- Returns an entry to its lane as a new message, so that it does not count as a failed delivery.
-- Input: entry, delay (ms).
--@include lanes
return each_input(function(input)
  local entry = input.entry
  local fields = owns(entry) and stored_fields(entry)
  if not fields then return end
  local send = { lane = entry.lane, body = fields.body, run = fields.run }
  if entry.tenant ~= '' then send.tenant = entry.tenant end
  remove(entry)
  if input.delay > 0 then set_timer(cjson.encode(send), now + input.delay) else enqueue(send) end
end)
