-- Input: tenant, digest, number; holder, if that has to hold it. Result: that piece, or ''.
--@include cold
return each_input(function(input)
  if input.holder and redis.call('HEXISTS', key.files_of(input.holder), input.digest) == 0 then
    return refuse_if_cold(input.holder) or ''
  end
  return weighed(redis.call('HGET', key.file(input.digest, input.tenant), input.number) or '')
end)
