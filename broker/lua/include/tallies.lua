-- Counts that change with a commit, and so are exact.
--@include counters
local latest = {}

local function tally(tenant, name)
  add_to(key.tallies, name, 1)
  add_to(key.tallies_of(tenant), name, 1)
end

local function note_latest(tenant, listing)
  latest[key.tallies], latest[key.tallies_of(tenant)] = listing, listing
end

local function charge(tenant, spent)
  for name, amount in pairs(spent) do
    add_to(key.usage, name, amount)
    add_to(key.usage_of(tenant), name, amount)
  end
  if spent.total_tokens then
    redis.call('HINCRBY', key.tokens_today, tenant, whole(spent.total_tokens))
    redis.call('PEXPIREAT', key.tokens_today, whole(midnight))
  end
end

on_finish(function()
  for hash, listing in pairs(latest) do redis.call('HSET', hash, 'latest', listing) end
end)
