-- Input: tenant; elsewhere, for `spent_elsewhere`.
-- Result: the Hold that its model calls are under, or ''; or 'shards' if it has several and `elsewhere` is missing.
--@include tenant_limits
return each_input(function(input)
  if input.elsewhere then
    redis.call('HSET', key.spent_elsewhere, input.tenant, input.elsewhere)
  elseif settings_of(input.tenant).shards then
    return 'shards'
  end
  return hold_of(input.tenant) or ''
end)
