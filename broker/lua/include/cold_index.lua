-- Lists in the cold store. A pack's catalogue has its members of the indexes (listings.lua), and Redis only their counts.
--@include cold
--@include counters
local PACKS_A_FIELD = 128
local counted, resized = {}, {} -- pack -> group -> change; pack -> change

local function sessions_term(tenant, user) return string.sub(redis.sha1hex(cjson.encode({ tenant, user })), 1, 20) end

local function count_in_pack(pack, members, change)
  local groups = within(counted, pack)
  for _, member in ipairs(members) do
    local group = string.match(member, '^.*\t')
    groups[group] = (groups[group] or 0) + change
  end
  resized[pack] = (resized[pack] or 0) + change
end

local function recount(pack, group, change)
  local term, rest = string.match(group, '^([^\t]*)\t(.*)$')
  local list, field = key.cold_list(term), rest .. whole(pack - pack % PACKS_A_FIELD)
  local counts, name = redis.call('HGET', list, field) or '', ' ' .. whole(pack % PACKS_A_FIELD) .. ':'
  -- A plain search, since a pattern would be tried at each character.
  local from, to = string.find(counts, name, 1, true)
  local before, after = 0, ''
  if from then before, after = string.match(counts, '^(%d+)(.*)', to + 1) end
  local count = before + change
  counts = string.sub(counts, 1, (from or 0) - 1) .. (count > 0 and name .. whole(count) or '') .. after
  if counts == '' then redis.call('HDEL', list, field) else redis.call('HSET', list, field, counts) end
end

local function review_tidiness(pack)
  local size = tonumber(string.match(redis.call('HGET', key.packs, pack), '"size":(%d+)'))
  if tonumber(redis.call('HGET', key.pack_sizes, pack) or 0) == size then return redis.call('ZREM', key.untidy, pack) end
  redis.call('ZADD', key.untidy, 'NX', whole(now), pack)
end

on_finish(function()
  for pack, groups in pairs(counted) do
    for group, change in pairs(groups) do recount(pack, group, change) end
    redis.call('HINCRBY', key.pack_sizes, pack, whole(resized[pack]))
    review_tidiness(pack)
  end
end)
