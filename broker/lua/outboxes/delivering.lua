-- Input: run. Result: 1 if a channel has yet to hear of some of its records.
return each_input(function(input)
  for _, field in ipairs(redis.call('HKEYS', key.head(input.run))) do
    if string.sub(field, 1, 4) == 'due:' then return 1 end
  end
end)
