-- Changes settings: tenants' limits, and pauses. Whatever they held up gets another look.
-- Input: changes (field -> value, '' to remove it); replace_declared to drop declared tenants that are not among them.
--@include waiters
return each_input(function(input)
  local changed = false
  for field, value in pairs(input.changes) do
    local stored = redis.call('HGET', key.settings, field) or ''
    if stored ~= value then
      changed = true
      if value == '' then redis.call('HDEL', key.settings, field) else redis.call('HSET', key.settings, field, value) end
      if string.sub(field, 1, 5) == 'tool ' then wake_waiters('tool:' .. string.match(field, '^tool (%S+)')) end
    end
  end
  for _, field in ipairs(input.replace_declared and redis.call('HKEYS', key.settings) or {}) do
    if string.sub(field, 1, 9) == 'declared ' and not input.changes[field] then
      changed = true
      redis.call('HDEL', key.settings, field)
    end
  end
  if changed then
    known_settings = {}
    for _, tenant in ipairs(redis.call('SMEMBERS', key.parked)) do unpark(tenant) end
  end
end)
