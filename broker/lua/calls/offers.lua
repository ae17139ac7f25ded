-- Directory. Input: gateway, for its tools or ''. Or also offers, to store if it has none, or with replace in any case.
return each_input(function(input)
  if not input.offers then return weighed(redis.call('HGET', key.offers, input.gateway) or '') end
  redis.call(input.replace and 'HSET' or 'HSETNX', key.offers, input.gateway, attached(input.offers))
end)
