-- Input: run, first and last (record numbers), count. Result: a page.
--@include cold
--@include paging
return each_input(function(input)
  local page = stream_page(key.journal(input.run), input.first, input.last, input.count)
  if #page[2] == 0 then refuse_if_cold(input.run) end
  return page
end)
