-- A StoredHead (schemas/parts.py). Its state is '' if there is no such run.
local function stored_head(run, with_held)
  local version, state, in_parts, held =
    unpack(redis.call('HMGET', key.head(run), 'version', 'state', 'in_parts', with_held and 'held' or ''))
  local names = in_parts and table.concat(redis.call('HKEYS', key.parts(run)), '|')
  return { version or '0', weighed(state or ''), weighed(held or ''), weighed(names or '') }
end
