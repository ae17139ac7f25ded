-- What an agent's earlier runs have left for showing a session to their model.
-- Input: key, agent; first, last and count for the messages too, unless a summary may stand for some.
-- Result: { the id of the session's first entry, the summary, the room, each '' if there is none; perhaps a page }
--@include paging
--@include sessions
return each_input(function(input)
  local views = redis.call('HMGET', key.session_views(input.key), 'summary:' .. input.agent, 'room:' .. input.agent)
  local page = input.first and not views[1] and stream_page(key.session(input.key), input.first, input.last, input.count)
  return { first_entry(input.key) or '', views[1] or '', views[2] or '', page or nil }
end)
