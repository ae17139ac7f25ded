-- A page of runs, newest first.
-- Input: count; tenant; before (a run id), or oldest to begin at the other end. Result: their heads.
return each_input(function(input)
  local index = input.tenant and key.runs_of(input.tenant) or key.runs
  local from = input.before and '(' .. input.before or '+'
  local states = {}
  local runs = input.oldest and redis.call('ZRANGE', index, 0, input.count - 1)
    or redis.call('ZREVRANGEBYLEX', index, from, '-', 'LIMIT', 0, input.count)
  for i, run in ipairs(runs) do
    states[i] = redis.call('HGET', key.head(run), 'state')
  end
  return states
end)
