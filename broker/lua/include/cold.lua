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

-- The caller reads it from the store, or brings it back and calls again; see broker/cold/reader.py.
local function refuse_if_cold(id)
  local pack = describe_pack(redis.call('HGET', cold_place(id)))
  if pack then error('COLD ' .. id .. ' ' .. pack, 0) end
end

-- An idempotency key's run, and the beginning of its body's digest.
local function cold_run_of(idempotency)
  local found = redis.call('HGET', cold_entry('keys', idempotency))
  if found then return 'run_' .. partition .. '_' .. string.sub(found, 1, 25), string.sub(found, 26) end
end
