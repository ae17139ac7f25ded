-- A page of a stream, capped in entries and in bytes: { 1 if more may follow, its ids and values in turn }.
-- Any entry may be large, so few are read at a time, and after a large one only one.
local READ_TOGETHER, LARGE = 16, 16384

local function stream_page(stream, first, last, count)
  local flat, size, wanted = {}, 0, 1
  while size < 2 * count and has_room() do
    wanted = math.min(wanted, count - size / 2)
    local entries, largest = redis.call('XRANGE', stream, first, last, 'COUNT', wanted), 0
    for _, entry in ipairs(entries) do
      flat[size + 1], flat[size + 2], size, largest = entry[1], weighed(entry[2][2]), size + 2, math.max(largest, #entry[2][2])
    end
    if #entries < wanted then return { 0, flat } end
    first, wanted = '(' .. flat[size - 1], largest > LARGE and 1 or READ_TOGETHER
  end
  return { 1, flat }
end
