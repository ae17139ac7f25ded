"""What rules make of a call. Every matching rule counts, so their order does not matter."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Literal, NamedTuple

from cachetools import LRUCache
from msgspec import structs

from interlock.agents.rules.conditions import Batch, Condition, Subject, batch
from interlock.schemas.codec import digest
from interlock.schemas.rules import Cause
from interlock.schemas.terms import Terms

Action = Literal["deny", "approval", "allow"]
_IN_A_BATCH = 40
_TOOLS_KEPT = 512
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
        self._version = version
        self._tenant = tenant
        self._by_tool: LRUCache[str, tuple[_Batches, _Batches]] = LRUCache(_TOOLS_KEPT)

    def matches(self, subject: Subject) -> list[Match]:
        timeless, timed = self._by_tool.get(subject.tool) or self._select(subject.tool)
        memory = _memory_of(self, digest(structs.replace(subject, now=0))) if timeless else [[]]
        if not memory:
            memory.append(list(self._evaluate(timeless, subject)))
        return [*memory[0], *(self._evaluate(timed, subject) if timed else ())]

    def _select(self, tool: str) -> tuple[_Batches, _Batches]:
        rules = [rule for rule in self.rules if rule.when.may_hold_for(tool)]
        timeless, timed = (_batched([rule for rule in rules if rule.when.reads_now is each]) for each in (False, True))
        self._by_tool[tool] = timeless, timed
        return timeless, timed

    def _evaluate(self, batches: _Batches, subject: Subject) -> Iterator[Match]:
        activation = subject.activation()
        for rules, at_once in batches:
            if (results := at_once.results(activation)) is not None:
                yield from map(self._match, compress(rules, results))
                continue
            for rule in rules:
                try:
                    if rule.when.holds(activation):
                        yield self._match(rule)
                except ValueError as error:
                    yield self._match(rule._replace(action="deny", reason=f"It cannot be evaluated: {error}."))

    def _match(self, rule: Rule) -> Match:
        return Match(Cause(rule.action, rule.name, self._version, self._tenant), rule.reason, rule.terms)


@lru_cache(maxsize=_CALLS_KEPT)
def _memory_of(ruleset: RuleSet, call: str) -> list[list[Match]]:
    """Empty until the call's first pass. Only its digest is kept, since arguments may be large."""
    return []


def _batched(rules: Sequence[Rule]) -> _Batches:
    parts = (rules[start : start + _IN_A_BATCH] for start in range(0, len(rules), _IN_A_BATCH))
    return [(part, batch(tuple(rule.when.source for rule in part))) for part in parts]


def verdict_on(subject: Subject, rulesets: Sequence[RuleSet], other_names: Collection[str] = ()) -> Verdict:
    """A tool that has been renamed is still denied and gated under its `other_names`, but not allowed."""
    found = [match for ruleset in rulesets for match in ruleset.matches(subject)]
    for name in sorted(other_names):
        more = verdict_on(structs.replace(subject, tool=name), rulesets).matches
        found += [match for match in more if match.cause.gate != "allow" and match not in found]
    return Verdict(sorted(found, key=lambda match: (match.cause.tenant or "", match.cause.rule)))
