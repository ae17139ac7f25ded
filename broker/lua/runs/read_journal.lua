-- Input: run, after (a record number), count. Result: the next records.
return each_input(function(input)
  local records = {}
  local first = whole(input.after + 1)
  for i, entry in ipairs(redis.call('XRANGE', key.journal(input.run), first, '+', 'COUNT', input.count)) do
    records[i] = entry[2][2]
  end
  return records
end)
