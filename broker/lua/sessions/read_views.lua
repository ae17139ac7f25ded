-- What an agent's earlier runs have left for showing a session to their model.
-- Input: key, agent. Result: { the id of the session's first entry, the summary, the room }, each '' if there is none.
--@include sessions
return each_input(function(input)
  local views = redis.call('HMGET', key.session_views(input.key), 'summary:' .. input.agent, 'room:' .. input.agent)
  return { first_entry(input.key) or '', views[1] or '', views[2] or '' }
end)
