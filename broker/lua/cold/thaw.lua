-- Brings an item back into Redis as it was, unless that has been done since it was found in this pack.
-- Input: id, tenant, at, pack (its number), shelf, head, roles (role -> values);
--        or for a large one token, pieces (how many were staged) and staged (their roles).
--@include cold_items
local function restore(input, id, tenant)
  for role, values in pairs(input.roles) do write_role(key_of(id, role, tenant), role, values) end
  for _, role in ipairs(input.staged or NONE) do
    redis.call('RENAME', key.thawing(input.token, role), key_of(id, role, tenant))
    redis.call('PERSIST', key_of(id, role, tenant))
  end
  for _, digest in ipairs(redis.call('HKEYS', key.files_of(id))) do redis.call('SADD', key.file_holders(digest, tenant), id) end
  write_role(is_run(id) and key.head(id) or key.sessions_of(tenant), 'head', input.head)
  redis.call('ZADD', prefix .. input.shelf, whole(input.at), shelved_as(id, tenant))
  local head = by_name(head_of(id, tenant))
  if head.idempotency and redis.call('HDEL', cold_entry('keys', head.idempotency)) == 1 then
    redis.call('SET', key.idempotency(head.idempotency), id)
  end
  count_in_pack(input.pack, members_of(id, head, tenant, true), -1)
end

return each_input(function(input)
  local is_whole = not input.token or redis.call('SCARD', key.thawing(input.token, '')) == input.pieces
  local is_there = pack_of(input.id) == input.pack
  if is_whole and is_there and redis.call('HEXISTS', key.packs, input.pack) == 1 then
    redis.call('HDEL', cold_place(input.id)) -- first, so that erasure works on a full Redis
    restore(input, input.id, input.tenant)
    sought(20)
  end
  for _, role in ipairs(input.token and { '', unpack(input.staged) } or NONE) do
    redis.call('UNLINK', key.thawing(input.token, role))
  end
end)
