-- Input: key, first and last (entry ids), count; index to add what the search index has.
-- Result: a page, and with `index` each message's encoding or ''.
--@include cold
--@include paging
return each_input(function(input)
  local page = stream_page(key.session(input.key), input.first, input.last, input.count)
  if #page[2] == 0 then refuse_if_cold(input.key) end
  page[3] = input.index and {} or nil
  for i = 1, input.index and #page[2] / 2 or 0 do
    page[3][i] = weighed(redis.call('HGET', key.session_index(input.key), page[2][2 * i - 1]) or '')
  end
  return page
end)
