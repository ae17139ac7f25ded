-- A session stays in the partition where it began; see broker/stores/placement.py.
--@include cold
--@include tenant_limits
local function has_session(session)
  local keys = { key.session(session), key.session_queue(session), key.session_always(session), key.session_called(session) }
  return redis.call('EXISTS', unpack(keys)) > 0 or describe_pack(pack_of(session))
end

-- `shards` is how many the tenant had by the reckoning that chose this partition.
local function is_misplaced(tenant, shards, session)
  return shards and shards < (settings_of(tenant).shards or 1) and not (session and has_session(session))
end
