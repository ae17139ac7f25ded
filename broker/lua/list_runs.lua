-- A page of runs, newest first.
-- Input: count; tenant; before (a run id). Result: their heads.
return each_input(function(input)
  local index = input.tenant and key.runs_of(input.tenant) or key.runs
  local from = input.before and '(' .. input.before or '+'
  local states = {}
  for i, run in ipairs(redis.call('ZREVRANGEBYLEX', index, from, '-', 'LIMIT', 0, input.count)) do
    states[i] = redis.call('HGET', key.head(run), 'state')
  end
  return states
end)
