-- Reads a run's head, and may sign the caller up for its notices.
-- Input: run; tenant if the caller is confined to one; watcher; held to get that too.
-- Result: a StoredHead, or {} for no such run.
--@include cold
--@include heads
local MAX_WATCHERS_LENGTH = 32 * 22

return each_input(function(input)
  local head = key.head(input.run)
  local tenant, watchers = unpack(redis.call('HMGET', head, 'tenant', 'watchers'))
  if not tenant then refuse_if_cold(input.run, input.tenant) end
  if not tenant or (input.tenant and input.tenant ~= tenant) then return {} end
  -- An ended run has no watchers field. The oldest watcher makes room, and falls back on polling.
  if input.watcher and watchers and not string.find(watchers, input.watcher, 1, true) then
    if #watchers > MAX_WATCHERS_LENGTH then watchers = string.match(watchers, ' (.*)') end
    redis.pcall('HSET', head, 'watchers', watchers .. ' ' .. input.watcher)
  end
  return stored_head(input.run, input.held)
end)
