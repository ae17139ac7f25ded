-- Notes which runs got records, once for a batch, and only while an audit feed keeps the stream in being.
local changed_runs = {}

on_finish(function()
  if #changed_runs > 0 and redis.call('EXISTS', key.changes) == 1 then
    redis.call('XADD', key.changes, 'MAXLEN', '~', 20000, '*', 'runs', table.concat(changed_runs, ' '))
  end
end)
