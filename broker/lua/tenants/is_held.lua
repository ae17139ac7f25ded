-- Input: tenant, lane. Result: 1 if a pause or the day's tokens now hold up a step that was admitted earlier.
--@include tenant_limits
return each_input(function(input)
  local _, until_time = allowance(input.tenant, input.lane)
  return (until_time or settings_of(input.tenant).paused) and 1 or 0
end)
