-- Input: tenant, key.
--@include cold
--@include sessions
return each_input(function(input)
  refuse_if_cold(input.key)
  forget_session(input.key, input.tenant)
end)
