-- The key map. Every key of a partition starts with `<namespace>:{<partition>}:`, so one script may change them all.
-- A tenant's name, which may hold any character, is always the last part of a key.
-- The decisions stream and its receipts belong to no partition; see broker/stores/decision_stream.py.
local prefix = string.sub(KEYS[1], 1, -2)
-- On a cluster the tag is `{<partition>.<salt>}`; see spread_tag in broker/transport/topology.py.
local namespace, partition = string.match(prefix, '^(.-):{(%w+)')

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local DAY = 86400000
local today = math.floor(now / DAY)
local midnight = (today + 1) * DAY

local fixed = {
  run_index = 'run-index', -- sorted sets; see listings.lua
  request_index = 'request-index',
  format_1_runs = 'runs', -- sorted set of run ids that are not in the index for good yet
  pending = 'pending', -- sorted set of '<opened at> <request id>'
  working = 'working', -- sorted set: run that awaits a message -> when that was last known to exist
  lines = 'lines', -- hash: a list of waiters that is being woken -> '<when to go on> <how many>'
  timers = 'timers', -- sorted set: encoded message -> when it is due
  clocks = 'clocks', -- hash: lane -> virtual time of its rotation
  tallies = 'tallies', -- hash: counts of requests, and the id of the latest
  changes = 'changes', -- expiring, capped stream of the runs that got records, for audit feeds
  settings = 'settings', -- hash: tenants' limits and pauses; see broker/stores/settings.py
  declarers = 'declarers', -- hash: a declared setting -> the agents of the app that declared it
  active = 'active', -- hash: tenant -> its steps that are with workers
  queued = 'queued', -- hash: tenant -> its steps that wait in a backlog or for a session
  depths = 'depths', -- hash: lane -> the steps in its backlogs
  parked = 'parked', -- set of tenants that are at a limit
  held = 'held', -- hash: tenant whose steps wait for a quota -> that Hold
  usage = 'usage', -- hash: runs, calls, tokens and cost of all tenants
  tokens_today = 'tokens:' .. string.format('%d', today), -- expiring hash: tenant -> tokens
  metrics = 'metrics', -- hash: counters and histogram buckets; see schemas/counters.py
  guardrails = 'guardrails', -- set of the guardrail names that the metrics hold
  sessions_by_age = 'sessions-by-age', -- sorted set: '<session> <tenant>' -> when it was last added to
  indexing = 'indexing', -- expiring mark: some worker keeps a search index
  dead_lanes = 'dead-lanes', -- set of lanes that have dead letters
  replica_mark = 'replica-mark', -- expiring string, written for WAIT to wait on
  rules_revision = 'rules-revision', -- when the rules last changed; in a partition, those of its tenants
  grants = 'grants', -- expiring sorted set: grant id -> when it expires
  -- For tenants that span partitions; see broker/stores/claims.py.
  lent = 'lent', -- hash: an `exclusive` key that was taken ahead of its commit -> '<holder> <its run's version> <when>'
  spent_elsewhere = 'spent-elsewhere', -- hash: tenant -> '<day> <cost of the month> <tokens of the day>' in its others
  -- The cold store's index; see include/cold.lua.
  packs = 'packs', -- hash: number -> a Pack (broker/cold/packs.py)
  pack_sizes = 'pack-sizes', -- hash: number -> how many of its items are still only there
  untidy = 'untidy-packs', -- sorted set: pack that has items which are not -> since when
  litter = 'litter', -- sorted set: '<deletions left> <store> <object>' that no pack names -> when to delete it
  cold_stores = 'cold-stores', -- hash: a store's id -> its address, as JSON
  cold_state = 'cold-state', -- hash: `packs`, the latest number; `failure`, while the store cannot be used
  keeper = 'cold-keeper', -- expiring string: whose turn it is to change the store
  -- In the directory only:
  rules = 'rules', -- hash: tenant or '*' -> '<version in force> <its revision>'
  partitions = 'partitions', -- how many there are
  tenants = 'tenants', -- hash: tenant -> its first partition
  shards = 'shards', -- hash: tenant that has more -> its Shards (broker/stores/placement.py)
  agents = 'agents', -- hash: agent -> what its workers published
  agents_seen = 'agents-seen', -- hash: agent -> when a worker last had it, and when one that lacked it ran beside it
  retired = 'retired', -- expiring JSON list of the agents that nobody will serve; see include/census.lua
  offers = 'offers', -- hash: gateway -> its tools, as a JSON list of Offers
  workers = 'workers', -- hash: worker id -> what it serves
  worker_expiries = 'worker-expiries', -- sorted set: worker id -> when its heartbeat lapses
  tokens = 'tokens', -- hash: token id -> its owner, its rights and the hash of its secret
  accounts = 'accounts', -- hash: digest of issuer and subject -> an Account
  account_names = 'account-names', -- hash: a name, address or chat id -> its account
  account_groups = 'account-groups', -- sorted set, by text: a group, a line end and the id of an account that is in it
  token_expiries = 'token-expiries', -- sorted set: token id -> when it expires
}
-- A script uses few of them, and pays for each that it builds.
local key = setmetatable({}, { __index = function(built, name)
  built[name] = prefix .. fixed[name]
  return built[name]
end })

-- Hash: `state` (the head), `version`, `agent`, `tenant`, `held` (unchecked text), `watchers`, `last` (commit),
-- `committer` (the worker that made it), `wants_decisions` (set if that worker does), `cancelling`, `ended`, and
-- `first` (its first step, while it waits for its session). For each channel, `outbox:<channel>`,
-- `sender:<channel>` (the entry whose turn it is to deliver),
-- and while its message is out `due:<channel>`, the last record that it has to see. For its deletion,
-- `idempotency`, `dead` (where its dead letters are) and `receipt:<ballot>` for each receipt that may quote a value.
-- `digest` and `digest:<ballot>` stand for the bodies that its idempotency keys came with.
-- For lists: `summary` (the head without a long answer), `scopes`, `listed` (its status there),
-- `waits_below` (the sub-agents' runs that wait for a person), `closed:<entry>` and `entered`; see listings.lua.
-- `in_parts` is set if `state` is only the core, and `has_bulk` if it may have some, or files.
-- `saved` counts its messages that its session has already. `left` are the ids of a failed run's entries there, and
-- `to_take_back` the same once it is retried. A failed run's `held` is what a retry needs.
-- For resend_lost.lua: `awaits` (its outstanding message), `waits_in` and `waiter` (its line, and its place) and `resent` (a count).
function key.head(run) return prefix .. run end
-- Hash: name -> a part of a large head; see schemas/parts.py.
function key.parts(run) return prefix .. run .. ':parts' end
-- Hashes: number -> piece of one large value; and role -> the name of such a value. See bulk.lua.
function key.bulk(run, name) return prefix .. run .. ':bulk:' .. name end
function key.bulk_roles(run) return prefix .. run .. ':bulk' end
-- Hash: number -> piece of a file. Set of the runs and sessions that hold it. See files.lua.
function key.file(digest, tenant) return prefix .. 'file:' .. digest .. ':' .. tenant end
function key.file_holders(digest, tenant) return prefix .. 'file-holders:' .. digest .. ':' .. tenant end
-- Hash: digest -> for a run, 'held' or 'recorded'; for a session, the entry id of the last message that has the file.
function key.files_of(holder) return prefix .. 'files:' .. holder end
-- Stream whose entry ids are record numbers.
function key.journal(run) return prefix .. run .. ':journal' end
function key.format_1_runs_of(tenant) return prefix .. 'runs:' .. tenant end
function key.pending_of(tenant) return prefix .. 'pending:' .. tenant end
function key.tallies_of(tenant) return prefix .. 'tallies:' .. tenant end
-- Stream of messages. A session is named by a digest of its whole scope.
function key.session(session) return prefix .. 'session:' .. session end
-- List of run ids: the one that has the session, then those that wait for it.
function key.session_queue(session) return prefix .. 'session:' .. session .. ':queue' end
-- Hash: tool and terms -> who approved it for the whole session.
function key.session_always(session) return prefix .. 'session:' .. session .. ':always' end
-- Set of the tools whose results its runs' models have read.
function key.session_called(session) return prefix .. 'session:' .. session .. ':called' end
-- Hash: a message's entry id -> its encoding for search.
function key.session_index(session) return prefix .. 'session:' .. session .. ':index' end
-- Hash: 'summary:<agent>' and 'room:<agent>'; see schemas/summaries.py.
function key.session_views(session) return prefix .. 'session:' .. session .. ':views' end
-- Set of a shared session's fields in `sessions_of`.
function key.session_sharers(session) return prefix .. 'session:' .. session .. ':sharers' end
-- Hash: session -> its scope. A shared one has a field for each of its users, so that it is found as theirs.
function key.sessions_of(tenant) return prefix .. 'sessions:' .. tenant end
-- In the directory, list: each version of a tenant's rules, or with '*' of the namespace's.
function key.rules_of(tenant) return prefix .. 'rules:' .. tenant end
-- Expiring hash: `body`, `tenant`, `subject`, `expires`, and `left` if its uses are limited.
function key.grant(id) return prefix .. id end
-- Like `grants`: those for one tool and requester, and a tenant's.
function key.grants_for(subject) return prefix .. 'grants-for:' .. subject end
function key.grants_of(tenant) return prefix .. 'grants:' .. tenant end
-- Expiring sorted set: a user's recent starts of one tool.
function key.rate(digest) return prefix .. 'rate:' .. digest end
-- String: the call that holds an `exclusive` key.
function key.lock(digest) return prefix .. 'lock:' .. digest end
-- Expiring sorted sets: a call that asks from another partition for that key -> when it came; and when it has left.
function key.queue_for(digest) return prefix .. 'queue-for:' .. digest end
function key.patience_for(digest) return prefix .. 'patience-for:' .. digest end
-- List of messages that wait for one thing. For a channel's line, see overflow.lua.
function key.waiters(name) return prefix .. 'waiters:' .. name end
function key.usage_of(tenant) return prefix .. 'usage:' .. tenant end
-- Expiring hash, for '<month>:<tenant>': `cost`, and '<day> <agent> <model>' with tabs -> counts; see spending.lua.
function key.spending(month_and_tenant) return prefix .. 'spending:' .. month_and_tenant end
-- Expiring hash whose fields are the tenants that have one of those.
function key.spenders(month) return prefix .. 'spenders:' .. month end
-- Set of the lanes whose rotation the tenant has left while it is at a limit.
function key.parked_lanes(tenant) return prefix .. 'parked:' .. tenant end
-- Expiring list: when the tenant's latest runs started, newest first.
function key.starts(tenant) return prefix .. 'starts:' .. tenant end
-- Expiring mark: a model's limit holds this backlog up.
function key.hold(lane, tenant) return prefix .. 'hold:' .. lane .. ':' .. tenant end
-- In the directory, expiring sorted sets: a model's permits that are out, and its calls of the last minute.
function key.permits(model) return prefix .. 'permits:' .. model end
function key.model_calls(model) return prefix .. 'model-calls:' .. model end
-- Sorted sets: run -> when it ended. It moves to the second when its payloads are dropped.
function key.ended(agent) return prefix .. 'ended:' .. agent end
function key.bare(agent) return prefix .. 'bare:' .. agent end
-- Expiring: the set of tools that have started in a caller's thread; a mark that a caller has stopped listening.
function key.thread(digest) return prefix .. 'thread:' .. digest end
function key.hung_up(ticket) return prefix .. 'hung-up:' .. ticket end
-- In the directory, and both expiring: a chat token; and a sorted set of a tenant's, by when they expire, for erasure.
function key.chat_token(id) return prefix .. 'chat-token:' .. id end
function key.chat_tokens_of(tenant) return prefix .. 'chat-tokens:' .. tenant end
-- In the directory, expiring: which browser has spent a sign-in link, or a form that waits for a fresh sign-in.
function key.kept_for_sign_in(name) return prefix .. 'sign-in:' .. name end
function key.idempotency(digest) return prefix .. 'idempotency:' .. digest end
-- Expiring string: empty while the decision is queued, then its receipt.
function key.receipt(ballot) return prefix .. 'receipt:' .. ballot end
-- Expiring mark that makes a repeated call harmless: a message sent, a session added to or a dead letter settled.
-- Or the reply to a commit that another worker's has followed.
function key.sent(token) return prefix .. 'sent:' .. token end
-- Stream with one consumer group. A lane is '<stage>:<agent>', or 'queue:<name>' for an ordinary Dramatiq queue.
function key.stream(lane) return prefix .. 'stream:' .. lane end
-- Sorted set: message -> rank.
function key.backlog(lane, tenant) return prefix .. 'backlog:' .. lane .. ':' .. tenant end
-- Sorted set: tenant with a backlog -> virtual time of its next turn.
function key.rotation(lane) return prefix .. 'rotation:' .. lane end
-- Set of an ordinary queue's timers.
function key.delayed(lane) return prefix .. 'delayed:' .. lane end
-- Expiring mark: some worker has just found no abandoned entry in the lane.
function key.searched(lane) return prefix .. 'searched:' .. lane end
-- Expiring string: the worker that last started a gateway's call.
function key.last_taker(lane) return prefix .. 'last-taker:' .. lane end
function key.dead(lane) return prefix .. 'dead:' .. lane end
-- Hash, for '<runs, sessions or keys>:<the end of an id>': the rest of the id -> its pack and tenant, or a key's run and digest.
function key.cold(bucket) return prefix .. 'cold:' .. bucket end
-- Hash: a group under this term of an index, and a range of packs -> ' <pack>:<members>' for each; see cold_index.lua.
function key.cold_list(term) return prefix .. 'cold-list:' .. term end
-- A shelf is `ended`, `bare` or `sessions_by_age`, by its name. Sorted set: pack -> the time of its oldest item.
function key.packs_from(shelf) return prefix .. 'packs-from:' .. shelf end
-- Expiring string: the shelf has had its turn. It holds how many of its items could not go.
function key.packed(shelf) return prefix .. 'packed:' .. shelf end
-- Expiring: one key of a large item that is on its way back; with no role, the set of pieces that have come.
function key.thawing(token, role) return prefix .. 'thawing:' .. token .. ':' .. role end
