-- Enters a run of format 1 in the indexes, and leaves the run itself as it is.
-- Input: run, version, listing; final if no worker of format 1 will change it again. Result: 0 if it has changed.
--@include listings
return each_input(function(input)
  local version, tenant = unpack(redis.call('HMGET', key.head(input.run), 'version', 'tenant'))
  if tonumber(version or 0) ~= input.version then return 0 end
  relist(input.run, input.listing)
  if input.final then leave_format_1_lists(input.run, tenant) end
  return 1
end)
