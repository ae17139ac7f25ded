"""What rules make of a call. Every matching rule counts, so their order does not matter."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from typing import Any, Literal, NamedTuple

from msgspec import structs

from interlock.agents.rules.conditions import Batch, Condition, Subject, activation_of, batch
from interlock.schemas.rules import Cause
from interlock.schemas.terms import Terms

Action = Literal["deny", "approval", "allow"]
_IN_A_BATCH = 100
_SHORT = 256
_TOOLS_KEPT = 8192
_CALLS_KEPT = 16_384


class Rule(NamedTuple):
    name: str
    when: Condition
    action: Action
    reason: str = ""
    terms: Terms = Terms()


_Batches = list[tuple[Sequence[Rule], Batch]]


class Match(NamedTuple):
    """A rule that applies to a call. One that errs is a match that denies."""

    cause: Cause
    reason: str = ""
    terms: Terms = Terms()


class Verdict(NamedTuple):
    matches: Sequence[Match] = ()

    def of(self, action: str) -> list[Match]:
        return [match for match in self.matches if match.cause.gate == action]

    @property
    def outcome(self) -> str:
        return outcome_of([match.cause for match in self.matches])


def outcome_of(causes: Sequence[Cause]) -> str:
    """What the rules among these come to: deny, approval, allow or none."""
    actions = {cause.gate for cause in causes if cause.rule is not None}
    return next((action for action in ("deny", "approval", "allow") if action in actions), "none")


class RuleSet:
    """A call is put only to the rules that may concern its tool, and at its second pass only to those about time."""

    def __init__(self, rules: Sequence[Rule], *, version: int = 0, tenant: str | None = None) -> None:
        self.rules = rules
        self.reads_called = any("called" in rule.when.source for rule in rules)
        self._causes = {rule.name: Cause(rule.action, rule.name, version, tenant) for rule in rules}

    def matches(self, subject: Subject) -> list[Match]:
        timeless, timed = _selected(self, subject.tool)
        if not (timeless or timed):
            return []
        encoded = subject.but_for_time()
        memory = _memory_of(self, encoded if len(encoded) < _SHORT else blake2b(encoded).digest())
        if not memory:
            memory.append([*self._evaluate(timeless, activation_of(encoded))])
        return [*memory[0], *self._evaluate(timed, activation_of(encoded, subject.now))] if timed else memory[0]

    def _evaluate(self, batches: _Batches, activation: Any) -> Iterator[Match]:
        for rules, at_once in batches:
            if (results := at_once.results(activation)) is not None:
                yield from map(self._match, compress(rules, results))
                continue
            for rule in rules:
                try:
                    if rule.when.holds(activation):
                        yield self._match(rule)
                except ValueError as error:
                    yield Match(
                        structs.replace(self._causes[rule.name], gate="deny"), f"It cannot be evaluated: {error}."
                    )

    def _match(self, rule: Rule) -> Match:
        return Match(self._causes[rule.name], rule.reason, rule.terms)


@lru_cache(maxsize=_TOOLS_KEPT)
def _selected(ruleset: RuleSet, tool: str) -> tuple[_Batches, ...]:
    """Those that do not read the time, and those that do."""
    rules = [rule for rule in ruleset.rules if rule.when.may_hold_for(tool)]
    return tuple(_batched([rule for rule in rules if rule.when.reads_now is timed], tool) for timed in (False, True))


@lru_cache(maxsize=_CALLS_KEPT)
def _memory_of(ruleset: RuleSet, call: bytes) -> list[list[Match]]:
    """Empty until the call's first pass. Of a large call only the digest is kept."""
    return []


def _batched(rules: Sequence[Rule], tool: str) -> _Batches:
    parts = (rules[start : start + _IN_A_BATCH] for start in range(0, len(rules), _IN_A_BATCH))
    return [(part, batch(tuple(rule.when.given(tool) for rule in part))) for part in parts]


def verdict_on(subject: Subject, rulesets: Sequence[RuleSet], other_names: Collection[str] = ()) -> Verdict:
    """A tool that has been renamed is still denied and gated under its `other_names`, but not allowed."""
    found = [match for ruleset in rulesets for match in ruleset.matches(subject)]
    for name in sorted(other_names):
        more = verdict_on(structs.replace(subject, tool=name), rulesets).matches
        found += [match for match in more if match.cause.gate != "allow" and match not in found]
    found.sort(key=lambda match: (match.cause.tenant or "", match.cause.rule))
    return Verdict(found)
