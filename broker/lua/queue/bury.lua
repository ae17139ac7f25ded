-- Moves an entry to its lane's dead letters.
-- Input: entry, reason.
--@include lanes
return each_input(function(input)
  if owns(input.entry) then bury(input.entry, input.reason) end
end)
