-- Asks for an indexing message with each addition to a session.
-- Input: ms (for how long).
return each_input(function(input) redis.call('SET', key.indexing, '', 'PX', input.ms) end)
