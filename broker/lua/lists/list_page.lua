-- A page of an index. Its cost grows with the page and with the agents and kinds that there are, and with nothing else.
-- Input: count, after (an id or a listing), ascending; for runs scope, agent and kind; or else requests, and tenant.
-- Result: { 1 if more may follow, { {run id, its listed status, its core} or {a request's listing}, ... },
--           1 if runs of format 1 may be missing }

-- The beginnings of the members that match, found by leaping from each to the next.
local function matching_groups(index, input)
  local groups, start = {}, input.scope .. '\t' .. (input.agent and input.agent .. '\t' or '')
  local from = '[' .. start
  while true do
    local member = redis.call('ZRANGEBYLEX', index, from, '(' .. start .. '\255', 'LIMIT', '0', '1')[1]
    if not member then return groups end
    local group, kind = string.match(member, '^(.*\t(.*)\t)')
    local whole_name = not input.agent or group == start .. kind .. '\t'
    if whole_name and kind == (input.kind or kind) then table.insert(groups, group) end
    from = '(' .. group .. '\255'
  end
end

local function next_id(index, group, after, ascending)
  local low, high = '[' .. group, '(' .. group .. '\255'
  local from = after and '(' .. group .. after or ascending and low or high
  local command = ascending and 'ZRANGEBYLEX' or 'ZREVRANGEBYLEX'
  local member = redis.call(command, index, from, ascending and high or low, 'LIMIT', '0', '1')[1]
  return member and string.sub(member, #group + 1)
end

-- Nothing for what a worker of format 1 has deleted, since it leaves the indexes as they are.
local function row_of(id, input)
  if input.requests then return { id } end
  local status, summary = unpack(redis.call('HMGET', key.head(id), 'listed', 'summary'))
  return status and { id, status, weighed(summary ~= '' and summary or redis.call('HGET', key.head(id), 'state')) }
end

return each_input(function(input)
  local index, groups, unindexed = key.run_index, { '' }, 0
  if input.requests then
    index = input.tenant and key.pending_of(input.tenant) or key.pending
  else
    groups, unindexed = matching_groups(index, input), redis.call('EXISTS', key.format_1_runs)
  end
  local fronts, rows = {}, {}
  for _, group in ipairs(groups) do fronts[group] = next_id(index, group, input.after, input.ascending) end
  for _ = 1, input.count do
    local best, id = next(fronts)
    if not best then return { 0, rows, unindexed } end
    if not has_room() then break end
    for group, other in pairs(fronts) do
      if other ~= id and (other < id) == (input.ascending or false) then best, id = group, other end
    end
    local row = row_of(id, input)
    if row then table.insert(rows, row) else redis.call('ZREM', index, best .. id) end
    fronts[best] = next_id(index, best, id, input.ascending)
  end
  return { 1, rows, unindexed }
end)
