"""What rules make of a call. Every matching rule counts, so their order does not matter."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

from msgspec import structs

from interlock.agents.rules.conditions import Batch, Condition, Subject
from interlock.schemas.rules import Cause
from interlock.schemas.terms import Terms

Action = Literal["deny", "approval", "allow"]
_IN_A_BATCH = 40


class Rule(NamedTuple):
    name: str
    when: Condition
    action: Action
    reason: str = ""
    terms: Terms = Terms()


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
    def __init__(self, rules: Sequence[Rule], *, version: int = 0, tenant: str | None = None) -> None:
        self.rules = rules
        self._version = version
        self._tenant = tenant
        parts = (rules[start : start + _IN_A_BATCH] for start in range(0, len(rules), _IN_A_BATCH))
        self._batches = [(part, Batch([rule.when for rule in part])) for part in parts]

    def matches(self, activation: Any) -> Iterator[Match]:
        for rules, batch in self._batches:
            if (results := batch.results(activation)) is not None:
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


def verdict_on(subject: Subject, rulesets: Sequence[RuleSet], other_names: Collection[str] = ()) -> Verdict:
    """A tool that has been renamed is still denied and gated under its `other_names`, but not allowed."""
    found: dict[Cause, Match] = {}
    for name in dict.fromkeys((subject.tool, *sorted(other_names))):
        activation = structs.replace(subject, tool=name).activation()
        for match in (match for ruleset in rulesets for match in ruleset.matches(activation)):
            if name == subject.tool or match.cause.gate != "allow":
                found.setdefault(match.cause, match)
    return Verdict(sorted(found.values(), key=lambda match: (match.cause.tenant or "", match.cause.rule)))
