-- A run or a session as the keys that it has, each under the name of its role.
--@include cold_index
--@include listings
--@include sessions
local TYPES = { journal = 'stream', messages = 'stream', called = 'set', sharers = 'set' } -- the others are hashes
local READ_AT_ONCE = 16

local function key_of(id, role, tenant)
  if role == 'files' then return key.files_of(id) end
  if begins(role, 'file:') then return key.file(string.sub(role, 6), tenant) end
  local own = is_run(id) and key.head(id) or key.session(id)
  return role == 'messages' and own or own .. ':' .. role
end

local function by_name(flat)
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function roles_of(id, head)
  if not is_run(id) then return { 'messages', 'always', 'called', 'index', 'views', 'sharers', 'files' } end
  local roles = { 'journal', head.in_parts and 'parts' or nil }
  if head.has_bulk then
    for _, role in ipairs({ 'bulk', 'files' }) do table.insert(roles, role) end
    for _, name in ipairs(redis.call('HVALS', key.bulk_roles(id))) do table.insert(roles, 'bulk:' .. name) end
  end
  return roles
end

-- A session's head is its fields in `sessions_of`.
local function head_of(id, tenant)
  if is_run(id) then return redis.call('HGETALL', key.head(id)) end
  local flat, fields = {}, redis.call('SMEMBERS', key.session_sharers(id))
  table.insert(fields, id)
  for _, field in ipairs(fields) do
    local scope = redis.call('HGET', key.sessions_of(tenant), field)
    if scope then flat[#flat + 1], flat[#flat + 2] = field, scope end
  end
  return flat
end

-- Differs if anything has changed. A run's other keys change only with its version.
local function stamp_of(id, flat)
  if is_run(id) then return redis.sha1hex(table.concat(flat)) end
  local parts = { table.concat(flat), redis.call('XLEN', key.session(id)), first_entry(id) or '' }
  for _, role in ipairs({ 'always', 'views' }) do table.insert(parts, table.concat(redis.call('HGETALL', key_of(id, role)))) end
  return redis.sha1hex(table.concat(parts, ' ') .. redis.call('SCARD', key.session_called(id)))
end

-- Its members of the indexes, which for a run are also entered there or removed if `present` is given.
local function members_of(id, head, tenant, present)
  local members = {}
  if not is_run(id) then
    local terms = { [sessions_term(tenant)] = true }
    for _, scope in pairs(head) do
      local user = cjson.decode(scope).user
      if type(user) == 'string' then terms[sessions_term(tenant, user)] = true end
    end
    for term in pairs(terms) do table.insert(members, term .. '\t\t\t' .. id) end
    return members
  end
  local function note(index, member)
    table.insert(members, member)
    if present ~= nil then within(changes, index)[member] = present end
  end
  each_run_member(id, head.scopes, head.agent, head.listed, note)
  for field in pairs(head) do
    if begins(field, 'closed:') then each_entry_member(string.sub(field, 8), note) end
  end
  return members
end

-- Returns what it holds, as Redis gives it but flat; and where to go on, or '' at the end.
local function read_role(name, role, cursor)
  if TYPES[role] == 'set' then return redis.call('SMEMBERS', name), '' end
  local flat = {}
  repeat
    if TYPES[role] == 'stream' then
      local entries = redis.call('XRANGE', name, cursor or '-', '+', 'COUNT', READ_AT_ONCE)
      for _, entry in ipairs(entries) do flat[#flat + 1], flat[#flat + 2] = entry[1], weighed(entry[2][2]) end
      cursor = #entries == READ_AT_ONCE and '(' .. flat[#flat - 1] or ''
    else
      local page = redis.call('HSCAN', name, cursor or '0', 'COUNT', 4)
      for _, text in ipairs(page[2]) do flat[#flat + 1] = weighed(text) end
      cursor = page[1] ~= '0' and page[1] or ''
    end
  until cursor == '' or not has_room()
  return flat, cursor
end

local function write_role(name, role, values)
  for i = 1, #values, TYPES[role] == 'set' and 1 or 2 do
    if TYPES[role] == 'set' then
      redis.call('SADD', name, attached(values[i]))
    elseif TYPES[role] == 'stream' then
      redis.call('XADD', name, attached(values[i]), role == 'journal' and 'record' or 'message', attached(values[i + 1]))
    else
      redis.call('HSET', name, attached(values[i]), attached(values[i + 1]))
    end
  end
end

local function shelved_as(id, tenant) return is_run(id) and id or id .. ' ' .. tenant end
