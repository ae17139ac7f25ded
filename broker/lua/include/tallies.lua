-- Counters that change with a commit, and so are exact. A batch's changes are summed and written once.
local sums, latest = {}, {}

local function add_to(hash, name, amount)
  sums[hash] = sums[hash] or {}
  sums[hash][name] = (sums[hash][name] or 0) + amount
end

local function tally(tenant, name)
  add_to(key.tallies, name, 1)
  add_to(key.tallies_of(tenant), name, 1)
end

local function note_latest(tenant, listing)
  latest[key.tallies], latest[key.tallies_of(tenant)] = listing, listing
end

table.insert(after_batch, function()
  for hash, amounts in pairs(sums) do
    for name, amount in pairs(amounts) do redis.call('HINCRBYFLOAT', hash, name, amount) end
  end
  for hash, listing in pairs(latest) do redis.call('HSET', hash, 'latest', listing) end
end)
