-- A page of a stream, capped in entries and in bytes: { 1 if more may follow, { row(id, value), ... } }.
-- Entries are read one by one, since any may be large.
local function stream_page(stream, first, last, count, row)
  local rows = {}
  while #rows < count and has_room() do
    local entry = redis.call('XRANGE', stream, first, last, 'COUNT', '1')[1]
    if not entry then return { 0, rows } end
    table.insert(rows, row(entry[1], weighed(entry[2][2])))
    first = '(' .. entry[1]
  end
  return { 1, rows }
end
