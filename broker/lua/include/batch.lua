-- Runs a script's function once for each input, so that one call and one fsync serve many.
-- Redis has no rollback, so each function checks first and writes last.
-- Reply: { Redis's time in ms, { {1, result} or {0, error}, ... } }
local finishers = {}

-- Runs after the batch's last input, and before whatever its own file included.
local function on_finish(finish) table.insert(finishers, 1, finish) end

-- Lua would write a large number with an exponent.
local function whole(number) return string.format('%d', number) end

local function each_input(handle)
  local replies = {}
  for i, input in ipairs(ARGV) do
    local ok, result = pcall(handle, cjson.decode(input))
    if ok then
      replies[i] = { 1, result or 0 }
    else
      replies[i] = { 0, type(result) == 'table' and result.err or tostring(result) }
    end
  end
  for _, finish in ipairs(finishers) do finish() end
  return { now, replies }
end
