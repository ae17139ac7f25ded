-- Input: tenant. Result: the Hold that its model calls are under, or ''.
--@include tenant_limits
return each_input(function(input) return hold_of(input.tenant) or '' end)
