-- Moves a channel's message to the end of that channel's line.
-- Input: entry, channel.
--@include overflow
return each_input(function(input)
  if owns(input.entry) then join_overflow(input.entry, input.channel) end
end)
