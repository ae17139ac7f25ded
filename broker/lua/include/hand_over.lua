-- A worker gets an entry, already claimed, with its notice. That saves it a round trip and a synced write.
-- If the notice is lost or the worker has hung, the entry is reclaimed after its lease like any other.
--@include deliveries
--@include lanes
local MAX_HANDED_OVER = 16384

local function hand_over(send, worker)
  if #send.body > MAX_HANDED_OVER or not is_listening(worker) then return false end
  local head = stored_head(send.run, true)
  -- Text that awaits a guardrail is not published. What a tool's step holds is a gateway's call, or an ask.
  local is_unchecked = head[3] ~= '' and not string.find(send.lane, '^tool:')
  if is_unchecked or #head[2] + #head[4] > MAX_HANDED_OVER then head = NO_HEAD end
  local row = table.concat(delivery_row(append(send), send, 1, head), '\t')
  read_new(send.lane, worker, 1)
  notify(worker, 'entry', partition .. '\t' .. send.lane .. '\t' .. row)
  return true
end

-- Only where it passes nobody and no limit counts it, so under load every step takes its turn.
local function hand_to_idle_lane(send)
  local worker = send.tenant and not string.find(send.tenant, '%c') and redis.call('GET', key.last_taker(send.lane))
  if not worker or redis.call('XLEN', key.stream(send.lane)) + redis.call('EXISTS', key.rotation(send.lane)) > 0 then
    return false
  end
  if redis.call('EXISTS', key.backlog(send.lane, send.tenant)) == 1 or settings_of(send.tenant).runs_per_minute then
    return false
  end
  return allowance(send.tenant) > 0 and hand_over(send, worker)
end
