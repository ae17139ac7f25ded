-- A page of open requests, oldest first.
-- Input: count; tenant; after (a listing). Result: { {listing, its run's head, or '' if an earlier row has it}, ... }
return each_input(function(input)
  local index = input.tenant and key.pending_of(input.tenant) or key.pending
  local from = input.after and '(' .. input.after or '-'
  local rows, seen = {}, {}
  for i, listing in ipairs(redis.call('ZRANGEBYLEX', index, from, '+', 'LIMIT', 0, input.count)) do
    local run = 'run' .. string.match(listing, ' req(.*)_')
    rows[i] = { listing, seen[run] and '' or redis.call('HGET', key.head(run), 'state') }
    seen[run] = true
  end
  return rows
end)
