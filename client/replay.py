"""Running a draft of the rules over the calls in past journals."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from interlock.agents.rules.conditions import UNKNOWN_EFFECT, Subject
from interlock.agents.rules.file import compiled
from interlock.agents.rules.ruleset import RuleSet, Verdict, outcome_of, verdict_on
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE
from interlock.client import listing
from interlock.schemas.asks import policy_of
from interlock.schemas.calls import Runner
from interlock.schemas.journal import Kind, Record
from interlock.schemas.listings import owned_by
from interlock.schemas.rules import BLANKET_DEFAULTS, RULES_AGENT, Cause, Difference, Replay
from interlock.schemas.run import Run
from interlock.schemas.tenants import EVERY_TENANT
from interlock.schemas.terms import Terms


class Replayer:
    """The draft takes the place of the tenant's rules, or of the namespace's. The others count as they are now."""

    def __init__(self, connection: Connection, draft: RuleSet, tenant: str | None) -> None:
        self._connection = connection
        self._draft = draft
        self._tenant = tenant
        self._others: dict[str, list[RuleSet]] = {}
        self._effects: dict[str, dict[str, str]] = {}
        self._found = Replay()

    async def over_latest(self, limit: int | None) -> Replay:
        connection, tenant, found = self._connection, self._tenant, self._found
        self._effects = {name: card.effects for name, card in (await connection.directory.read()).cards.items()}
        last = None
        while count := PAGE if limit is None else min(PAGE, limit - found.runs):
            page = await listing.runs(
                connection, tenant, owned_by(tenant, None), status=None, agent=None, after=last, limit=count
            )
            if not page:
                break
            found.runs, last = found.runs + len(page), page[-1].run_id
            governed = (run for run in page if run.agent != RULES_AGENT and policy_of(run.agent) is None)
            for run, records in filter(None, await asyncio.gather(*(self._read(run.run_id) for run in governed))):
                self._replay(run, records, await self._rules_for(run))
        return found

    async def _read(self, run_id: str) -> tuple[Run, list[Record]] | None:
        runs = self._connection.runs
        head = await runs.load(run_id)
        return (head.run, [record async for record in runs.journal(run_id)]) if head else None

    async def _rules_for(self, run: Run) -> list[RuleSet]:
        whose = EVERY_TENANT if self._tenant else run.scope.tenant
        if whose not in self._others:
            stored = await self._connection.rules.read(whose)
            self._others[whose] = [compiled(stored)] if stored else []
        return [self._draft, *self._others[whose]]

    def _replay(self, run: Run, records: list[Record], rules: list[RuleSet]) -> None:
        for findings, called, speaker in _calls_in(records):
            run.speaker = speaker
            last = findings[-1]
            tool, arguments = last.facts["tool"], (last.payload or {}).get("arguments")
            if last.payload is None:
                self._found.unreadable += 1
                continue
            self._found.calls += 1
            is_own = run.caller is None or run.caller.runner is Runner.GATEWAY
            effect = self._effects.get(run.speaking if is_own else "", {}).get(tool, UNKNOWN_EFFECT)
            verdict = verdict_on(Subject.of(run, tool, arguments or {}, effect, last.at, called), rules)
            if outcomes := _difference(findings, verdict):
                whose: dict[str, Any] = {"run_id": run.id, "tenant": run.scope.tenant, "agent": run.speaking}
                matching = {match.cause.rule or "": match.reason for match in verdict.of(verdict.outcome)}
                self._found.differences.append(
                    Difference(
                        at=last.at / 1000,
                        tool=tool,
                        arguments=arguments or {},
                        was=outcomes[0],
                        would=outcomes[1],
                        rules=matching,
                        **whose,
                    )
                )


def _calls_in(records: list[Record]) -> Iterator[tuple[list[Record], Sequence[str], str | None]]:
    """For each call that came as far as the rules: what the gates found, its `called` and its speaker."""
    turn: dict[int, list[Record]] = {}
    called: Sequence[str] = ()
    speaker = handed_to = None
    for record in records:
        facts = record.facts
        if record.kind in (Kind.MODEL_REPLY, Kind.CALL_MADE):
            yield from ((findings, called, speaker) for findings in turn.values())
            turn, called, speaker = {}, (record.payload or {}).get("called", ()), handed_to
        elif record.kind is Kind.HANDOFF:
            handed_to = facts["to"]
        elif record.kind is Kind.CALL_STARTED or "causes" in facts or _asks_approval(record):
            turn.setdefault(facts["call"], []).append(record)
    yield from ((findings, called, speaker) for findings in turn.values())


def _asks_approval(record: Record) -> bool:
    return record.kind is Kind.REQUEST_OPENED and record.facts["request_kind"] == "approval"


def _difference(findings: list[Record], verdict: Verdict) -> tuple[str, str] | None:
    causes = [msgspec.convert(each.facts.get("causes", ()), list[Cause]) for each in findings]
    was, would = outcome_of(causes[-1]), verdict.outcome
    if (was, would) in (("none", "allow"), ("approval", "allow")) and not any(
        cause.gate in BLANKET_DEFAULTS for each in causes for cause in each
    ):
        would = "none"  # there was nothing for it to lift
    if was == would == "approval" and (asked := [each for each in findings if each.kind is Kind.REQUEST_OPENED]):
        groups = msgspec.convert(asked[-1].facts.get("terms", {}), Terms).groups
        if any(group not in groups for match in verdict.of("approval") for group in match.terms.groups):
            return was, "approval by others"
    return None if was == would else (was, would)
