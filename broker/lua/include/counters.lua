-- Numbers in hashes. A batch's changes are summed and written once, and a field that falls to zero is removed.
local sums = {}

local function add_to(hash, name, amount)
  sums[hash] = sums[hash] or {}
  sums[hash][name] = (sums[hash][name] or 0) + amount
end

local function value_of(hash, name)
  return tonumber(redis.call('HGET', hash, name) or 0) + (sums[hash] and sums[hash][name] or 0)
end

on_finish(function()
  for hash, amounts in pairs(sums) do
    for name, amount in pairs(amounts) do
      if amount ~= 0 and tonumber(redis.call('HINCRBYFLOAT', hash, name, amount)) <= 0 then
        redis.call('HDEL', hash, name)
      end
    end
  end
end)
