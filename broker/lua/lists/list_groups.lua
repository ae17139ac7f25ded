-- The groups of an index that are under one term or scope, and their sizes. It leaps from each to the next.
-- Input: requests, or else runs; term; after (a group); from and to (ids or listings), between which to count.
-- Result: { the group to go on after, or 0; { {group, size}, ... }, 1 if runs of format 1 may be missing }
return each_input(function(input)
  local index, start = input.requests and key.request_index or key.run_index, input.term .. '\t'
  local groups, after, unindexed = {}, input.after, redis.call('EXISTS', key.format_1_runs)
  while has_room() do
    local from = after and '(' .. after .. '\255' or '[' .. start
    local member = redis.call('ZRANGEBYLEX', index, from, '(' .. start .. '\255', 'LIMIT', '0', '1')[1]
    if not member then return { 0, groups, unindexed } end
    after = string.match(member, '^.*\t')
    local size = redis.call('ZLEXCOUNT', index, '[' .. after .. (input.from or ''), '(' .. after .. (input.to or '\255'))
    if size > 0 then table.insert(groups, { after, size }) end
    sought(2)
  end
  return { after, groups, unindexed }
end)
