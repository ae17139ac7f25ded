-- Runs a script's function once for each input, so that one call and one fsync serve many.
-- Redis has no rollback, so each function checks first and writes last.
-- Arguments: see arguments_of in scripts.py.
-- Reply: { Redis's time in ms, { {1, result}, {0, error} or {2, 0} for an input to send again, ... } }
local finishers = {}

-- Runs after the batch's last input, and before whatever its own file included.
local function on_finish(finish) table.insert(finishers, 1, finish) end

-- Lua would write a large number with an exponent.
local function whole(number) return string.format('%d', number) end

local function begins(text, start) return string.sub(text, 1, #start) == start end

local NONE = {}

local function within(outer, name)
  outer[name] = outer[name] or {}
  return outer[name]
end

-- Redis serves nobody else while a script runs, so one that has read this much leaves the rest for its next call.
local room_left = 1048576
local function has_room() return room_left > 0 end
local function weighed(text)
  room_left = room_left - #text
  return text
end

-- A look into an index takes about as long as reading this much.
local function sought(times) room_left = room_left - 512 * times end

local input_at
local function attached(number) return ARGV[input_at + number] end

local function each_input(handle, in_one_call)
  local replies = {}
  input_at = 2
  while input_at <= #ARGV do
    if has_room() or in_one_call then
      local ok, result = pcall(handle, cjson.decode(ARGV[input_at]))
      if not ok then result = type(result) == 'table' and result.err or tostring(result) end
      table.insert(replies, { ok and 1 or 0, result or 0 })
    else
      table.insert(replies, { 2, 0 })
    end
    input_at = input_at + ARGV[input_at - 1] + 2
  end
  for _, finish in ipairs(finishers) do finish() end
  return { now, replies }
end
