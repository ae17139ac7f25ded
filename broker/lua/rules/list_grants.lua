-- The grants that can be spent, soonest to expire first.
-- Input: subject or tenant, or neither for all; after (an expiry, in ms); count, which those that expire together may exceed.
-- Result: { the last one's expiry if there may be more, else 0; rows of an encoded ActiveGrant and its uses left or '' }
return each_input(function(input)
  local index = input.subject and key.grants_for(input.subject) or input.tenant and key.grants_of(input.tenant) or key.grants
  local from, rows = '(' .. whole(math.max(now, input.after)), {}
  local last = redis.call('ZRANGEBYSCORE', index, from, '+inf', 'LIMIT', input.count - 1, 1)[1]
  local through = last and redis.call('HGET', key.grant(last), 'expires')
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', index, from, through or '+inf')) do
    local body, left = unpack(redis.call('HMGET', key.grant(id), 'body', 'left'))
    if body then table.insert(rows, { weighed(body), left or '' }) end
  end
  return { through or 0, rows }
end)
