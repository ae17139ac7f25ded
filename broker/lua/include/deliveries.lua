-- An entry as a worker gets it; see Delivery.of. Where it comes without a head, the worker loads one.
--@include heads
--@include tenant_limits
local NO_HEAD = { '0', '', '', '' }

local function delivery_row(id, fields, deliveries, head)
  head = head or (fields.run or '') ~= '' and has_room() and stored_head(fields.run, true) or NO_HEAD
  local tenant = fields.tenant or ''
  return { id, weighed(fields.body or ''), deliveries, tenant, tenant ~= '' and quota_of(tenant) or '', unpack(head) }
end
