-- Input: term; or for sessions tenant, and perhaps user. Result: { the term, its `cold_list` }.
--@include cold_index
return each_input(function(input)
  local term = input.term or sessions_term(input.tenant, input.user)
  return { term, redis.call('HGETALL', key.cold_list(term)) }
end)
