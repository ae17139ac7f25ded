-- Input: run, first and last (record numbers), count. Result: a page of {id, record}.
--@include paging
return each_input(function(input)
  return stream_page(key.journal(input.run), input.first, input.last, input.count, function(...) return { ... } end)
end)
