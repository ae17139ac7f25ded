-- Reads a run or a session that is to move. Input: id; tenant for a session; role and cursor to read on in one key.
-- Result: { stamp, tenant, members, head, { {role, flat, cursor}, ... } }, or 0 if it is in use; or { flat, cursor }.
--@include cold_items
local function is_in_use(id, head)
  if not is_run(id) then return not next(head) or redis.call('EXISTS', key.session_queue(id)) == 1 end
  for field in pairs(head) do
    if begins(field, 'due:') then return true end
  end
  return not head.ended or not head.listed or redis.call('ZSCORE', key.format_1_runs, id)
end

return each_input(function(input)
  local id = input.id
  if input.role then return read_role(key_of(id, input.role, input.tenant), input.role, input.cursor) end
  local flat = head_of(id, input.tenant)
  local head, roles = by_name(flat), {}
  if is_in_use(id, head) then return 0 end
  local tenant = input.tenant or head.tenant
  weighed(head.state or '')
  weighed(head.held or '')
  for i, role in ipairs(roles_of(id, head)) do roles[i] = { role, unpack(read_role(key_of(id, role), role)) } end
  return { stamp_of(id, flat), tenant, members_of(id, head, tenant), flat, roles }
end)
