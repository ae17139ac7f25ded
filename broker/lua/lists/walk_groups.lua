-- The listings that are in any of some streams, in order. A stream is what is in all of its groups `within` and in
-- none of those `without`. Each group leaps to the next listing of the others, so the smallest sets the cost.
-- Input: streams, each {within, without}; after (a listing), descending, count, seeks (the most to spend).
-- Result: { listings, the listing to go on after or '' at the end }
return each_input(function(input)
  local index, left = key.request_index, input.seeks
  local command = input.descending and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX'

  local function seek(group, bound, listing)
    left = left - 1
    sought(1)
    local first, last = '[' .. group, '(' .. group .. '\255'
    if input.descending then first, last = last, first end
    local member = redis.call(command, index, listing and bound .. group .. listing or first, last, 'LIMIT', '0', '1')[1]
    return member and string.sub(member, #group + 1)
  end

  -- Whether the stream has the listing that it stands at, and its next one that may be.
  local function step(stream, listing)
    local within, without = stream[1], stream[2]
    for i = 2, #within do
      local found = seek(within[i], '[', listing)
      if found ~= listing then return false, found and seek(within[1], '[', found) end
    end
    local has = true
    for _, group in ipairs(without) do has = has and seek(group, '[', listing) ~= listing end
    return has, seek(within[1], '(', listing)
  end

  local fronts, listings = {}, {}
  for _, stream in ipairs(input.streams) do fronts[stream] = seek(stream[1][1], '(', input.after) end
  while next(fronts) do
    local _, nearest = next(fronts)
    for _, other in pairs(fronts) do
      if other ~= nearest and (other > nearest) == (input.descending or false) then nearest = other end
    end
    local matches = false
    for stream, listing in pairs(fronts) do
      if listing == nearest then
        local has, following = step(stream, listing)
        matches, fronts[stream] = matches or has, following
      end
    end
    if matches then table.insert(listings, nearest) end
    left = left - #input.streams / 50
    if next(fronts) and (#listings == input.count or left <= 0) then return { listings, nearest } end
  end
  return { listings, '' }
end)
