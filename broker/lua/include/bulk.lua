-- Values that are too large for one script; see broker/stores/bulk.py. `bulk` maps each role to {name, pieces}.
local function is_staged(run, bulk)
  for _, each in pairs(bulk or NONE) do
    if redis.call('HLEN', key.bulk(run, each[1])) ~= each[2] then return false end
  end
  return true
end

local function keep_bulk(run, bulk)
  for role, each in pairs(bulk or NONE) do
    redis.call('HSET', key.head(run), 'has_bulk', '1')
    redis.call('PERSIST', key.bulk(run, each[1]))
    redis.call('HSET', key.bulk_roles(run), role, each[1])
  end
end

-- What `handle` has not kept goes at once: it may be text that a guardrail will block, or that is being erased.
local function tidying_bulk(handle)
  return function(input)
    local result = handle(input)
    for _, each in pairs(input.bulk or NONE) do
      local bulk = key.bulk(input.run or input.token or input.new.run, each[1])
      if redis.call('TTL', bulk) >= 0 then redis.call('UNLINK', bulk) end
    end
    return result
  end
end

local function drop_bulk(run, role)
  local name = redis.call('HGET', key.bulk_roles(run), role)
  if name and redis.call('HDEL', key.bulk_roles(run), role) then redis.call('UNLINK', key.bulk(run, name)) end
end

local function drop_all_bulk(run, start)
  for _, role in ipairs(redis.call('HKEYS', key.bulk_roles(run))) do
    if begins(role, start) then drop_bulk(run, role) end
  end
end
