-- Input: after (a run id, or ''), count. Result: ids of runs that only format 1 has listed, or that it may still change.
return each_input(function(input)
  return redis.call('ZRANGEBYLEX', key.format_1_runs, '(' .. input.after, '+', 'LIMIT', 0, input.count)
end)
