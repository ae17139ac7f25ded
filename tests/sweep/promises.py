"""What must hold whatever the fault, checked against what happened outside Redis."""

import asyncio
import json
from collections import Counter

from interlock import verify_audit
from interlock.schemas.limits import MAX_TOOL_STARTS
from interlock.schemas.results import RunResult
from interlock.schemas.run import decode_run
from interlock.schemas.trail import Trail
from tests.sweep.mortal import Fault

_LEFTOVERS = """
local found = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':*')) do
  local name = string.match(key, '}:([%a-]+)') or string.match(key, ':(%a+)')
  local transient = ' backlog rotation lock waiters timers pending working parked dead '
  local left = string.find(transient, ' ' .. name .. ' ', 1, true) or string.find(key, ':queue$')
  if name == 'stream' or name == 'decisions' then
    local claimed = redis.pcall('XPENDING', key, 'workers')
    left = redis.call('XLEN', key) > 0 or (claimed[1] or 0) > 0
  elseif name == 'active' or name == 'queued' or name == 'depths' then
    for _, count in ipairs(redis.call('HVALS', key)) do left = left or tonumber(count) ~= 0 end
  end
  if left then table.insert(found, string.sub(key, #ARGV[1] + 2)) end
end
return found
"""
_HEADS_AND_LISTINGS = """
local heads, indexed = {}, redis.call('ZRANGEBYLEX', ARGV[1] .. 'run-index', '[*', '(+')
for i, member in ipairs(indexed) do
  heads[i] = redis.call('HGET', ARGV[1] .. string.match(member, '[^\\t]*$'), 'state')
end
return { heads, indexed, redis.call('ZRANGE', ARGV[1] .. 'pending', 0, -1) }
"""
# What a tool's body can report. The attempt's token fences these, and not the lease.
_FROM_A_BODY = {"call_finished", "late_result", "step_started", "step_finished", "progress", "call_rewritten"}


async def leftovers(trial):
    """The queues, timers, locks and tenant counters that are not back at zero."""
    return [key.decode() for key in await trial.redis.eval(_LEFTOVERS, 0, trial.namespace)]


async def comes_to_rest(trial):
    while trial.busy or await leftovers(trial):  # noqa: ASYNC110
        await asyncio.sleep(0.1)


async def check_listing(trial):
    """A run is interrupted exactly when it has a listed request. Returns the runs."""
    heads, indexed, listed = await trial.redis.eval(_HEADS_AND_LISTINGS, 0, f"{trial.namespace}:{{0}}:")
    runs = [decode_run(head) for head in heads]
    assert sorted(each.listing.encode() for run in runs for each in run.requests) == listed, "a request is not listed"
    by_id = {run.id: run for run in runs}
    for run, member in zip(runs, indexed, strict=True):
        status = RunResult.of(run, *([by_id[run.child.id]] if run.child else [])).status
        assert member.decode() == f"*\t{run.agent}\t{status}\t{run.id}", "a run is indexed under another status"
    for run in runs:
        assert RunResult.of(run).interrupted == bool(run.requests), f"{run.status} with {len(run.requests)} requests"
    return runs


def check_commit_without_lease(trial, commit):
    records = [json.loads(record) for record in commit.get("records") or ()]
    from_body = not records or records[0]["kind"] in {*_FROM_A_BODY, "request_opened"}
    if not (from_body and commit["entry"]["lane"].startswith("tool:")):
        trial.problems.append(f"a worker that had lost its lease committed {[each['kind'] for each in records]}")


async def check(trial):
    runs = await check_listing(trial)
    _check_effects(trial)
    statuses = sorted(run.status.value for run in runs)
    assert statuses == sorted(trial.scenario.ends), f"the runs are {statuses}: {[run.error for run in runs]}"
    for run in runs:
        assert not run.locks, "a run still holds a lock"
        assert verify_audit(await trial.client.audit(run.id)) == [], "the chain is broken"
        journal = await trial.client.journal(run.id)
        assert Trail(run, journal[: run.seq], []).problems() == []
        _check_journal(trial, run, journal)
        _check_outcomes(trial, journal)
    trial.scenario.also(trial)


def _check_effects(trial):
    starts = Counter((each.run, each.tool, str(each.arguments)) for each in trial.effects if not each.repeatable)
    for (run, tool, arguments), count in starts.items():
        assert count <= 1 + trial.repeats[run], f"{tool}({arguments}) started {count} times"
    for key, count in Counter(each.key for each in trial.effects if each.repeatable).items():
        assert count <= MAX_TOOL_STARTS, f"{key} started {count} times"
    keys = {(each.run, each.tool, str(each.arguments), each.key) for each in trial.effects}
    assert len(keys) == len({key[:3] for key in keys}), "a call's idempotency key changed"
    happened = {" ".join([each.tool, *map(str, each.arguments.values())]) for each in trial.effects}
    expected, optional = set(trial.scenario.effects), set(trial.scenario.may_happen)
    assert expected <= happened <= expected | optional, f"the effects are {sorted(happened)}"


def _check_journal(trial, run, journal):
    kinds = Counter(record.kind for record in journal)
    assert (kinds["run_started"], kinds["run_ended"]) == (1, 1 + kinds["run_retried"]), f"the run has {kinds}"
    recorded = Counter(each.facts["tool"] for each in journal if each.kind == "call_started")
    recorded.update(step=kinds["step_started"])
    unrecorded = Counter(each.tool for each in trial.effects if each.run == run.id) - recorded
    assert not unrecorded, f"started without a record: {dict(unrecorded)}"
    made = [
        call["id"]
        for r in journal
        if r.kind in ("model_reply", "call_made")
        for call in r.payload.get("tool_calls", ())
    ]
    made += [r.payload["call_id"] for r in journal if r.kind == "call_reopened"]
    answered = [r.payload["call_id"] for r in journal if r.kind in ("call_finished", "call_denied")]
    assert run.fork or sorted(made) == sorted(answered), f"the calls {made} have the results {answered}"
    reported = kinds["late_result"] + sum(r.kind == "call_finished" and "code" not in r.facts for r in journal)
    answered_by_people = sum(r.facts.get("request_kind") == "in_doubt" for r in journal if r.kind == "request_opened")
    assert reported <= kinds["call_started"] + answered_by_people, "a result was recorded twice"
    for kind in ("progress", "call_rewritten", "step_started", "step_finished"):
        assert kinds[kind] <= kinds["call_started"], f"{kind} was recorded twice"
    if trial.fault in (None, Fault.LOSE_REPLY, Fault.LOSE_REPLY_AND_RACE) and not trial.scenario.doubts:
        assert not any(r.facts.get("request_kind") == "in_doubt" for r in journal), "in doubt, though no worker died"


def _check_outcomes(trial, journal):
    opened = [each.facts["request"] for each in journal if each.kind == "request_opened"]
    settled = [each.facts["request"] for each in journal if each.kind == "request_settled"]
    assert sorted(opened) == sorted(settled), "a request has no outcome, or two"
    for request in opened:
        facts = [each.facts for each in journal if each.kind == "decision" and each.facts["request"] == request]
        assert sum(each["outcome"] == "accepted" for each in facts) <= 1, "two decisions were accepted"
        journaled = sorted(each["outcome"] for each in facts if each["channel"] != "code")
        receipts = sorted(str(outcome) for id, outcome in trial.receipts if id == request)
        assert receipts == journaled, f"the receipts say {receipts} and the journal {journaled}"
