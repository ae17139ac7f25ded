-- Reads the runs or sessions of a shelf that are to move, as many as there is room for.
-- Input: shelf, from and to (times), skip, count.
-- Result: for each { id, time, stamp, tenant, members, head, { {role, flat, cursor}, ... } }, or { id } if it is in use.
--         It is one MessagePack text, from which a pack takes each key as it is.
--@include cold_items
local function is_in_use(id, head)
  if not is_run(id) then return not next(head) or redis.call('EXISTS', key.session_queue(id)) == 1 end
  for field in pairs(head) do
    if begins(field, 'due:') then return true end
  end
  return not head.ended or not head.listed or redis.call('ZSCORE', key.format_1_runs, id)
end

local function read_item(shelved, at)
  local id, tenant = shelved, nil
  if not is_run(id) then id, tenant = string.match(shelved, '^(%S+) (.*)$') end
  local flat = head_of(id, tenant)
  local head, roles = by_name(flat), {}
  if is_in_use(id, head) then return { id } end
  tenant = tenant or head.tenant
  weighed(head.state or '')
  weighed(head.held or '')
  for _, role in ipairs(roles_of(id, head)) do
    local values, cursor = read_role(key_of(id, role), role)
    if values[1] or cursor ~= '' then table.insert(roles, { role, values, cursor }) end
  end
  return { id, tonumber(at), stamp_of(id, flat), tenant, members_of(id, head, tenant), flat, roles }
end

return each_input(function(input)
  local from, to, items = '(' .. whole(input.from), whole(input.to), {}
  local due = redis.call('ZRANGEBYSCORE', prefix .. input.shelf, from, to, 'WITHSCORES', 'LIMIT', input.skip, input.count)
  for i = 1, #due, 2 do
    items[#items + 1] = read_item(due[i], due[i + 1])
    if not has_room() then break end
  end
  return cmsgpack.pack(items)
end)
