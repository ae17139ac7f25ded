-- Spares the client of a server on its own the round trips of broker/transport/replicas.py, which decides all other cases.
local alone -- looked up once for a whole batch

local function may_replicate()
  if alone == nil then
    local ok, info = pcall(redis.call, 'INFO', 'replication')
    alone = ok and string.find(info, 'repl_backlog_active:0', 1, true) ~= nil
  end
  return not alone
end
