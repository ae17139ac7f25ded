-- Reads a run's head on the connection that will WAIT for replicas. WAIT covers only its own connection's writes,
-- so this writes something; a replica that has that write has the head as it was read.
-- Input: run. Result: its state, or '' for no such run.
return each_input(function(input)
  redis.call('SET', key.replica_mark, now, 'EX', 60)
  return redis.call('HGET', key.head(input.run), 'state') or ''
end)
