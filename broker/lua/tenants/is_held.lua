-- Input: tenant. Result: 1 if a pause or a quota now holds up a step that was admitted earlier.
--@include tenant_limits
return each_input(function(input)
  return (hold_of(input.tenant) or settings_of(input.tenant).paused) and 1 or 0
end)
