-- Enters a run of format 1 in the indexes, and leaves the run itself as it is.
-- Input: run, version, listing, history; entries, unless a newer worker has made them; final if no worker of format 1
--        will change it again. Result: 0 if it has changed.
--@include listings
return each_input(function(input)
  local version, tenant = unpack(redis.call('HMGET', key.head(input.run), 'version', 'tenant'))
  if tonumber(version or 0) ~= input.version then return 0 end
  relist(input.run, input.listing)
  index_history(input.history, function(...) redis.call('HSET', key.head(input.run), ...) end)
  if input.entries then
    unindex_format_1(input.run)
    index_entries(true, input.entries)
    if input.entries[1] then redis.call('HSET', key.head(input.run), 'entered', cjson.encode(input.entries)) end
  end
  if input.final then leave_format_1_lists(input.run, tenant) end
  return 1
end)
