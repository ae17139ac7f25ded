-- Tells an audit feed which runs got records, and keeps commits noting them (include/changes.lua) for a while.
-- Input: after (a cursor), count.
-- Result: {next cursor, run ids joined by spaces, ...}, from the cursor's own entry on, which is given as ''.
--         {next cursor} alone if the cursor's entry is gone or none was given: the reader must look at every run.
local KEEP_SECONDS = 600

return each_input(function(input)
  local entries = input.after and redis.call('XRANGE', key.changes, input.after, '+', 'COUNT', input.count) or {}
  local result
  if entries[1] and entries[1][1] == input.after then
    result = { entries[#entries][1], '' }
    for i = 2, #entries do result[i + 1] = entries[i][2][2] end
  else
    result = { redis.call('XADD', key.changes, '*', 'runs', '') }
  end
  redis.call('EXPIRE', key.changes, KEEP_SECONDS)
  return result
end)
