-- Deletes from Redis the items that a pack has, unless they have changed since they were read.
-- Input: keeper, pack (its number), shelf, items (each {id, tenant, time, stamp}).
--@include cold_items
--@include keeper
local function move(input, id, tenant, at, stamp)
  local shelf, shelved, flat = prefix .. input.shelf, shelved_as(id, tenant), head_of(id, tenant)
  if tonumber(redis.call('ZSCORE', shelf, shelved)) ~= at or stamp_of(id, flat) ~= stamp then return end
  local head = by_name(flat)
  if is_run(id) then
    if head.has_bulk then release_files(id, tenant) end
    local names = { key.head(id) }
    for _, role in ipairs(roles_of(id, head)) do table.insert(names, key_of(id, role)) end
    redis.call('UNLINK', unpack(names))
    redis.call('ZREM', shelf, id)
    if head.idempotency and redis.call('DEL', key.idempotency(head.idempotency)) == 1 then
      local bucket, field = cold_entry('keys', head.idempotency)
      redis.call('HSET', bucket, field, string.sub(id, -25) .. string.sub(head.digest or '', 1, 16))
    end
  elseif redis.call('EXISTS', key.session_queue(id)) == 1 then
    return
  else
    forget_session(id, tenant)
  end
  local bucket, field = cold_place(id)
  redis.call('HSET', bucket, field, whole(input.pack) .. mark_of(tenant))
  count_in_pack(input.pack, members_of(id, head, tenant, false), 1)
  add_to(key.metrics, is_run(id) and 'cold runs' or 'cold sessions', 1)
end

return each_input(as_keeper(function(input)
  for _, item in ipairs(input.items) do move(input, unpack(item)) end
  sought(20 * #input.items)
end))
