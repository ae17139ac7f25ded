-- Sets a step aside until its tenant's quota has room. If the hold has changed meanwhile, the step is sent again.
-- Input: entry, run, hold (as read_hold gave it).
--@include holds
return each_input(function(input)
  local entry = input.entry
  if not owns(entry) then return end
  local version, ended = unpack(redis.call('HMGET', key.head(input.run), 'version', 'ended'))
  if not version or ended then return remove(entry) end
  if review_hold(entry.tenant) ~= input.hold then return enqueue(set_aside(entry)) end
  join_held_line(entry, input.run, input.hold)
end)
