-- Changes settings: tenants' limits, and pauses. Whatever they held up gets another look.
-- Input: changes (field -> value, '' to remove it); merge to lay each value's JSON over the one that is there;
--        declarers (agents) if the changes are all that their app declares, so that what it declared before goes.
--@include holds
local function drop_undeclared(input)
  local ours, dropped = {}, false
  for _, agent in ipairs(input.declarers) do ours[agent] = true end
  local owners = redis.call('HGETALL', key.declarers)
  for i = 1, #owners, 2 do
    for _, agent in ipairs(cjson.decode(owners[i + 1])) do
      if ours[agent] and not input.changes[owners[i]] then
        redis.call('HDEL', key.settings, owners[i])
        redis.call('HDEL', key.declarers, owners[i])
        dropped = true
      end
    end
  end
  for field in pairs(input.changes) do redis.call('HSET', key.declarers, field, cjson.encode(input.declarers)) end
  return dropped
end

return each_input(function(input)
  local changed = false
  for field, value in pairs(input.changes) do
    local stored = redis.call('HGET', key.settings, field)
    if input.merge then value = cjson.encode(overlaid(overlaid({}, stored), value)) end
    if (stored or '') ~= value then
      changed = true
      if value == '' then redis.call('HDEL', key.settings, field) else redis.call('HSET', key.settings, field, value) end
      if begins(field, 'tool ') then wake_all('tool:' .. string.match(field, '^tool (%S+)')) end
    end
  end
  if input.declarers and drop_undeclared(input) or changed then
    settings_changed()
    for _, tenant in ipairs(redis.call('SMEMBERS', key.parked)) do unpark(tenant) end
    for _, tenant in ipairs(redis.call('HKEYS', key.held)) do review_hold(tenant) end
  end
end)
