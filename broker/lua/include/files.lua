-- A tenant has each file once. It goes when the last run or session that holds it lets go.

-- Takes the files out of a bulk value's roles; see `staged_files` in broker/stores/bulk.py.
local function store_files(run, bulk, tenant)
  for role, each in pairs(bulk or NONE) do
    local digest = string.match(role, '^file (%x+)$')
    if digest then
      redis.call('RENAME', key.bulk(run, each[1]), key.file(digest, tenant))
      redis.call('PERSIST', key.file(digest, tenant))
      bulk[role] = nil
    end
  end
end

local function hold_file(holder, digest, tenant, mark)
  if redis.call('EXISTS', key.file(digest, tenant)) == 0 then return end
  redis.call('SADD', key.file_holders(digest, tenant), holder)
  redis.call('HSET', key.files_of(holder), digest, mark)
end

-- All of them, or those whose mark `is_over`.
local function release_files(holder, tenant, is_over)
  local held = redis.call('HGETALL', key.files_of(holder))
  for i = 1, #held, 2 do
    if not is_over or is_over(held[i + 1]) then
      local holders = key.file_holders(held[i], tenant)
      redis.call('HDEL', key.files_of(holder), held[i])
      redis.call('SREM', holders, holder)
      if redis.call('EXISTS', holders) == 0 then redis.call('UNLINK', key.file(held[i], tenant)) end
    end
  end
end

local function give_run_files(run, digests, bulk, tenant, mark)
  store_files(run, bulk, tenant)
  for digest in pairs(digests) do hold_file(run, digest, tenant, mark) end
  redis.call('HSET', key.head(run), 'has_bulk', '1')
end
