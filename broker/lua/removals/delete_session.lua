-- Input: tenant, key.
--@include sessions
return each_input(function(input) forget_session(input.key, input.tenant) end)
