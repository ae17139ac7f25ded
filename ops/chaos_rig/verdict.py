"""Counts broken promises from the record and from how the runs ended. No I/O."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ops.chaos_rig.record import CALLERS_LEASE, Fact

FAILOVERS = ("failover", "forced_failover")
_DEPLOYS = ("deploy", "rolling_deploy")
# A write that was acknowledged this long before a failover may not have reached the replica.
_REPLICATION_LAG = 1.0
# Long enough for a worker that is frozen or cut off to come back and learn of a cancellation.
STOP_WITHIN = 15.0

LOST = "runs lost"
TWICE = "tools started twice"
UNAPPROVED = "executions without approval"
BROKEN = "broken audit chains"
CARDS = "cards lost"
DOUBTS = "calls left in doubt by graceful deploys"
HOLES = "journals with holes"
LEAKS = "secrets leaked"
DENIED = "approved calls denied"
GOING = "cancelled runs left going"
RUNS_TO_FAILOVER = "runs lost to a failover"
DECISIONS_TO_FAILOVER = "accepted decisions overturned by a failover"
PROMISED = (LOST, TWICE, UNAPPROVED, BROKEN, CARDS, DOUBTS, HOLES, LEAKS, DENIED, GOING)
AT_RISK = (RUNS_TO_FAILOVER, DECISIONS_TO_FAILOVER)

Findings = dict[str, list[str]]


@dataclass
class Ending:
    order: int
    trouble: str = ""
    gone: bool = False
    cancelled: bool = False
    holes: list[int] = field(default_factory=list)
    denial: str = ""
    chain_problems: list[str] = field(default_factory=list)
    journaled_starts: int = 0
    cards: list[str] = field(default_factory=list)


@dataclass
class Strike:
    kind: str
    began: float
    ended: float
    recovered: float


def judge(
    facts: list[Fact], endings: list[Ending], strikes: list[Strike], without_card: set[str], leaks: list[str]
) -> Findings:
    findings: Findings = {name: [] for name in (*PROMISED, *AT_RISK)}
    by_order = defaultdict(list)
    for fact in facts:
        by_order[fact.order].append(fact)
    for ending in endings:
        for name, detail in _judge_run(by_order[ending.order], ending, strikes).items():
            findings[name].append(f"order {ending.order}: {detail}")
    findings[CARDS] = sorted(without_card)
    findings[LEAKS] = leaks
    for doubt in (fact for fact in facts if fact.kind == "doubted"):
        if _cause_of(doubt, by_order[doubt.order], strikes) in _DEPLOYS:
            findings[DOUBTS].append(f"order {doubt.order}")
    return findings


def _cause_of(doubt: Fact, facts: list[Fact], strikes: list[Strike]) -> str | None:
    """The latest fault, unless the call was a killed caller's: its lease may run out after the next fault has begun."""
    earlier = [strike for strike in strikes if strike.began <= doubt.at]
    if any(fact.way == "gate" for fact in facts) and any(
        strike.kind == "kill_caller" and doubt.at <= strike.ended + CALLERS_LEASE + 1 for strike in earlier
    ):
        return "kill_caller"
    return earlier[-1].kind if earlier else None


def _judge_run(facts: list[Fact], ending: Ending, strikes: list[Strike]) -> dict[str, str]:
    def at_risk(fact: Fact) -> bool:
        failovers = (strike for strike in strikes if strike.kind in FAILOVERS)
        return any(each.began - _REPLICATION_LAG <= fact.at <= each.recovered for each in failovers)

    found = {}
    ran_with = [fact.amount for fact in facts if fact.kind == "started"]
    if ending.trouble:
        in_failover = ending.gone and not ran_with and any(at_risk(f) for f in facts if f.kind == "submitted")
        name = RUNS_TO_FAILOVER if in_failover else GOING if ending.cancelled and not ending.gone else LOST
        found[name] = ending.trouble
    elif ending.chain_problems or ending.journaled_starts < len(ran_with):
        found[BROKEN] = "; ".join(ending.chain_problems) or "its journal lacks a start"
    if len(ran_with) > 1:
        found[TWICE] = f"{len(ran_with)} starts"
    if ending.holes:
        found[HOLES] = f"its journal lacks records {ending.holes}"
    cancelled_at = next((fact.at for fact in facts if fact.kind == "cancelled"), math.inf)
    if any(fact.kind == "busy" and fact.at > cancelled_at + STOP_WITHIN for fact in facts):
        found[GOING] = f"its model call or tool was at work {STOP_WITHIN:g} s later"
    if ending.denial:
        found[DENIED] = ending.denial
    if ending.cancelled or (ending.denial and not ran_with):
        return found

    sent = set()
    for fact in facts:
        if fact.kind == "sent":
            sent.add(fact.amount)
        elif fact.kind == "started" and fact.amount not in sent:
            found[UNAPPROVED] = f"nobody had approved {fact.amount}"
    outcome = ran_with[0] if ran_with else None
    if not ending.trouble and not ran_with and None not in sent:
        found[LOST] = "nobody rejected it, but its tool never ran"
    for accepted in (fact for fact in facts if fact.kind == "accepted" and fact.amount != outcome):
        if ran_with or not ending.trouble:
            name = DECISIONS_TO_FAILOVER if at_risk(accepted) else UNAPPROVED if ran_with else LOST
            found[name] = f"the accepted decision allowed {accepted.amount}, and the tool ran with {outcome}"
    return found


def exit_status(findings: Findings) -> int:
    return int(any(findings.values()))


def report(findings: Findings, facts: list[Fact], strikes: list[Strike], cards: int) -> str:
    seen = Counter(fact.kind for fact in facts)
    cancelled = len({fact.order for fact in facts if fact.kind == "busy"})
    lines = [
        f"  {seen['submitted']} runs, {seen['answered']} of them through the gateway, "
        f"{seen['sent']} decisions, {seen['started']} tool starts, "
        f"{seen['doubted']} calls in doubt, {cancelled} cancelled in mid-call, {cards} cards, {len(strikes)} faults",
        "",
    ]
    for name in (*PROMISED, *AT_RISK) if any(strike.kind in FAILOVERS for strike in strikes) else PROMISED:
        lines.append(f"  {name:<44}{len(findings[name]):>6}")
        lines += [f"      {example}" for example in findings[name][:3]]
    lines += ["", f"  {'seconds to recover':<22}{'faults':>8}{'median':>10}{'worst':>10}"]
    for kind in sorted({strike.kind for strike in strikes}):
        times = [strike.recovered - strike.ended for strike in strikes if strike.kind == kind]
        lines.append(f"  {kind:<22}{len(times):>8}{statistics.median(times):>10.2f}{max(times):>10.2f}")
    return "\n".join(lines)
