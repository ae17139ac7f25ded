-- Input: key, first and last (entry ids), count; index to add what the search index has.
-- Result: a page of {id, message, encoding or ''}.
--@include cold
--@include paging
return each_input(function(input)
  local page = stream_page(key.session(input.key), input.first, input.last, input.count, function(id, message)
    return { id, message, weighed(input.index and redis.call('HGET', key.session_index(input.key), id) or '') }
  end)
  if #page[2] == 0 then refuse_if_cold(input.key) end
  return page
end)
