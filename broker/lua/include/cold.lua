-- Where a run or session is, once it has moved to the cold store. Redis keeps a small hash compactly, so they are many.
local function is_run(id) return begins(id, 'run_') end

local function cold_entry(kind, id)
  return key.cold(kind .. ':' .. string.sub(id, -4)), string.sub(id, kind == 'runs' and -25 or 1, -5)
end

local function cold_place(id) return cold_entry(is_run(id) and 'runs' or 'sessions', id) end

-- Nothing for a pack that has been written off.
local function describe_pack(number)
  local pack = number and redis.call('HGET', key.packs, number)
  local address = pack and redis.call('HGET', key.cold_stores, string.match(pack, '"store":"(%x+)"'))
  return pack and '{"address":' .. address .. ',' .. string.sub(pack, 2)
end

local function mark_of(tenant) return ' ' .. string.sub(redis.sha1hex(tenant), 1, 6) end

-- Its number. With `tenant`, nothing for another's, so that not even the store's outage tells of it.
local function pack_of(id, tenant)
  local number, mark = string.match(redis.call('HGET', cold_place(id)) or '', '^(%d+)(.*)$')
  return number and (not tenant or mark == mark_of(tenant)) and tonumber(number) or nil
end

-- The caller reads it from the store, or brings it back and calls again; see broker/cold/reader.py.
local function refuse_if_cold(id, tenant)
  local pack = describe_pack(pack_of(id, tenant))
  if pack then error('COLD ' .. id .. ' ' .. pack, 0) end
end

-- An idempotency key's run, unless that has been written off, and the beginning of its body's digest.
local function cold_run_of(idempotency)
  local found = redis.call('HGET', cold_entry('keys', idempotency))
  local run = found and 'run_' .. partition .. '_' .. string.sub(found, 1, 25)
  if run and describe_pack(pack_of(run)) then return run, string.sub(found, 26) end
end
