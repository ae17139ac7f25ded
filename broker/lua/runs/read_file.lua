-- Input: tenant, digest, number; holders, if one of them has to hold it. Result: that piece, or ''.
return each_input(function(input)
  local held = not input.holders
  for _, holder in ipairs(input.holders or NONE) do
    held = held or redis.call('HEXISTS', key.files_of(holder), input.digest) == 1
  end
  return weighed(held and redis.call('HGET', key.file(input.digest, input.tenant), input.number) or '')
end)
