-- A grant is there for as long as it can be spent. Its last use removes it.
local function indexes_of(tenant, subject) return { key.grants, key.grants_of(tenant), key.grants_for(subject) } end

local function is_spendable(id) return tonumber(redis.call('HGET', key.grant(id), 'expires') or 0) > now end

local function give_grant(grant, tenant)
  local hash, expires = key.grant(grant.id), whole(grant.expires)
  redis.call('HSET', hash, 'body', grant.body, 'tenant', tenant, 'subject', grant.subject, 'expires', expires)
  if grant.uses then redis.call('HSET', hash, 'left', whole(grant.uses)) end
  redis.call('PEXPIREAT', hash, expires)
  for _, index in ipairs(indexes_of(tenant, grant.subject)) do
    redis.call('ZREMRANGEBYSCORE', index, '-inf', whole(now))
    redis.call('ZADD', index, expires, grant.id)
    if redis.call('PTTL', index) < grant.expires - now then redis.call('PEXPIREAT', index, expires) end
  end
end

local function remove_grant(id)
  local tenant, subject = unpack(redis.call('HMGET', key.grant(id), 'tenant', 'subject'))
  for _, index in ipairs(indexes_of(tenant, subject)) do redis.call('ZREM', index, id) end
  redis.call('DEL', key.grant(id))
end

local function spend_grant(id)
  local counted = redis.call('HEXISTS', key.grant(id), 'left') == 1
  if counted and redis.call('HINCRBY', key.grant(id), 'left', -1) == 0 then remove_grant(id) end
end
