-- The key map. Every key of a partition starts with `<namespace>:{<partition>}:`, so one script may change them all.
-- A tenant's name, which may hold any character, is always the last part of a key.
local prefix = string.sub(KEYS[1], 1, -2)
local namespace, partition = string.match(prefix, '^(.-):{(.-)}')

local key = {
  runs = prefix .. 'runs', -- sorted set of run ids, which sort by time
  pending = prefix .. 'pending', -- sorted set of '<opened at> <request id>'
  timers = prefix .. 'timers', -- sorted set: encoded message -> when it is due
  clocks = prefix .. 'clocks', -- hash: lane -> virtual time of its rotation
  tallies = prefix .. 'tallies', -- hash: counts of requests, and the id of the latest
  changes = prefix .. 'changes', -- expiring, capped stream of the runs that got records, for audit feeds
  dead_lanes = prefix .. 'dead-lanes', -- set of lanes that have dead letters
  -- In the directory only:
  partitions = prefix .. 'partitions', -- how many there are
  tenants = prefix .. 'tenants', -- hash: tenant -> its partition
  agents = prefix .. 'agents', -- hash: agent -> what its workers published
  agents_seen = prefix .. 'agents-seen', -- hash: agent -> until when a worker vouches for it
  tokens = prefix .. 'tokens', -- hash: token id -> its owner, its rights and the hash of its secret
  token_expiries = prefix .. 'token-expiries', -- sorted set: token id -> when it expires
}

-- Hash: `state` (the head), `version`, `agent`, `tenant`, `held` (unchecked text), `last` (commit), `watchers`,
-- `ended`, and `first` (its first step, while it waits for its session). For each channel, `outbox:<channel>`,
-- and while its message is out `due:<channel>`, the last record that it has to see.
function key.head(run) return prefix .. run end
-- Stream whose entry ids are record numbers.
function key.journal(run) return prefix .. run .. ':journal' end
function key.runs_of(tenant) return prefix .. 'runs:' .. tenant end
function key.pending_of(tenant) return prefix .. 'pending:' .. tenant end
function key.tallies_of(tenant) return prefix .. 'tallies:' .. tenant end
-- Stream of messages. A session is named by a digest of its whole scope.
function key.session(session) return prefix .. 'session:' .. session end
-- List of run ids: the one that has the session, then those that wait for it.
function key.session_queue(session) return prefix .. 'session:' .. session .. ':queue' end
-- Hash: tool and terms -> who approved it for the whole session.
function key.session_grants(session) return prefix .. 'session:' .. session .. ':always' end
-- Hash: session -> its scope.
function key.sessions_of(tenant) return prefix .. 'sessions:' .. tenant end
-- Expiring sorted set: a user's recent starts of one tool.
function key.rate(digest) return prefix .. 'rate:' .. digest end
-- String: the call that holds an `exclusive` key.
function key.lock(digest) return prefix .. 'lock:' .. digest end
-- List of messages that wait for one thing.
function key.waiters(name) return prefix .. 'waiters:' .. name end
function key.idempotency(digest) return prefix .. 'idempotency:' .. digest end
-- Expiring string: empty while the decision is queued, then its receipt.
function key.receipt(ballot) return prefix .. 'receipt:' .. ballot end
-- Expiring mark of a message that has been sent.
function key.sent(token) return prefix .. 'sent:' .. token end
-- Stream with one consumer group. A lane is '<stage>:<agent>', or 'queue:<name>' for an ordinary Dramatiq queue.
function key.stream(lane) return prefix .. 'stream:' .. lane end
-- Sorted set: message -> rank.
function key.backlog(lane, tenant) return prefix .. 'backlog:' .. lane .. ':' .. tenant end
-- Sorted set: tenant with a backlog -> virtual time of its next turn.
function key.rotation(lane) return prefix .. 'rotation:' .. lane end
-- Set of an ordinary queue's timers.
function key.delayed(lane) return prefix .. 'delayed:' .. lane end
function key.dead(lane) return prefix .. 'dead:' .. lane end
