-- Input: key, first and last (entry ids), count; index to add what the search index has.
-- Result: a page of {id, message, encoding or ''}.
--@include paging
return each_input(function(input)
  return stream_page(key.session(input.key), input.first, input.last, input.count, function(id, message)
    return { id, message, weighed(input.index and redis.call('HGET', key.session_index(input.key), id) or '') }
  end)
end)
