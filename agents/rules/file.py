"""A rules file: its rules, and its own cases."""

import json
import re
import time
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from interlock.agents.policies import AllOf, ApprovalPolicy
from interlock.agents.rules.conditions import Condition, Subject
from interlock.agents.rules.document import Value, read_document
from interlock.agents.rules.ruleset import Rule, RuleSet, verdict_on
from interlock.schemas.durations import read_duration
from interlock.schemas.errors import RulesError
from interlock.schemas.limits import MAX_RULES, MAX_RULES_BYTES
from interlock.schemas.rules import RulesVersion
from interlock.schemas.tenants import EVERY_TENANT
from interlock.schemas.text import person_key

_NAME = re.compile(r"\w[\w .:/-]{0,79}")
_ACTIONS = ("deny", "approval", "allow")
_OUTCOMES = (*_ACTIONS, "none")
_LISTS = ("approvers", "escalate_to", "break_glass")
_FLAGS = ("allow_self", "allow_edit", "allow_always", "require_note")
_DURATIONS = ("timeout", "remind_every", "escalate_after", "max_grant", "fresh_sign_in")


class Case(NamedTuple):
    line: int
    subject: Subject
    expect: str


class RulesFile(NamedTuple):
    """`protected_by` names the policy under which its successor must be approved."""

    text: str
    rules: list[Rule]
    cases: list[Case]
    protected_by: str | None

    def failures(self) -> list[str]:
        """One line for each case that the rules decide otherwise."""
        ruleset, failed = RuleSet(self.rules), []
        for line, subject, expect in self.cases:
            if (verdict := verdict_on(subject, [ruleset])).outcome != expect:
                why = "; ".join(f"{each.cause.rule}: {each.reason or each.cause.gate}" for each in verdict.matches)
                failed.append(f"line {line}: expected {expect}, got {verdict.outcome} ({why or 'no rule matches'})")
        return failed


def read_rules(source: str | bytes, *, tenant: str | None = None) -> RulesFile:
    """Raises `RulesError`. With `tenant`, they are that tenant's, which can only tighten the namespace's."""
    text = _as_text(source)
    try:
        root = read_document(text)
        found = root.fields("the file", ("rules", "tests", "protected_by"))
        rules: dict[str, Rule] = {}
        for value in _required(root, found, "rules").items("rules"):
            rule = _rule(value)
            if rules.setdefault(rule.name.casefold(), rule) is not rule:
                raise value.error(f"there are two rules named {rule.name}")
            if tenant is not None and rule.action == "allow":
                raise value.error("a tenant's rules can only tighten the namespace's, so they cannot allow")
            if len(rules) > MAX_RULES:
                raise value.error(f"there are over {MAX_RULES:,} rules")
        tests = found["tests"].items("tests") if "tests" in found and not found["tests"].is_blank else []
        cases = [_case(value, tenant) for value in tests]
    except RecursionError:
        raise RulesError("line 1: the file is nested too deeply, or an alias holds itself") from None
    policy = found["protected_by"].text("protected_by") if "protected_by" in found else None
    return RulesFile(text, list(rules.values()), cases, policy)


def compiled(stored: RulesVersion) -> RuleSet:
    """A version without rules needs no extra."""
    tenant = None if stored.tenant == EVERY_TENANT else stored.tenant
    return RuleSet(read_rules(stored.text).rules if stored.count else (), version=stored.version, tenant=tenant)


def _as_text(source: str | bytes) -> str:
    if not isinstance(source, str | bytes):
        raise TypeError(f"rules are the text or the bytes of a file, not {type(source).__name__}")
    try:
        data = source.encode() if isinstance(source, str) else source
        if len(data) > MAX_RULES_BYTES:
            raise RulesError(f"the file is over the limit of {MAX_RULES_BYTES:,} bytes")
        return re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise RulesError(f"line {line}: the file is not in UTF-8; save it so") from None


def _required(parent: Value, found: dict[str, Value], key: str) -> Value:
    if key not in found:
        raise parent.error(f"`{key}` is missing")
    return found[key]


def _rule(value: Value) -> Rule:
    found = value.fields("a rule", ("name", "when", *_ACTIONS))
    name, when = _required(value, found, "name").text("name"), _required(value, found, "when")
    if not _NAME.fullmatch(name):
        raise found["name"].error("a name is up to 80 letters, digits, spaces and . : / - _")
    try:
        condition = Condition(when.text("when"))
    except ValueError as error:
        raise when.error(f"the condition of {name}: {error}") from None
    if len(actions := [action for action in _ACTIONS if action in found]) != 1:
        raise value.error(f"the rule {name} must have exactly one of deny, approval and allow")
    given = found[actions[0]]
    if "approval" in found:
        return Rule(name, condition, "approval", terms=_policy(given).terms)
    if "allow" in found:
        if not given.flag("allow"):
            raise given.error("allow can only be true; to refuse a call, write `deny:` and a reason")
        return Rule(name, condition, "allow")
    if (reason := given.text("deny")).lower() in ("true", "false", "yes", "no", "on", "off", "null", "~"):
        raise given.error("deny takes the reason, which the model and people read")
    return Rule(name, condition, "deny", reason)


def _policy(value: Value) -> ApprovalPolicy:
    try:
        if value.is_list:
            return AllOf(*map(_policy, value.items("approval")))
        found = value.fields("approval", [field.name for field in fields(ApprovalPolicy)])
        return ApprovalPolicy(**{name: _setting(name, given) for name, given in found.items()})
    except (TypeError, ValueError) as error:
        raise value.error(str(error).replace("ApprovalPolicy.", "")) from None


def _setting(name: str, given: Value) -> Any:
    if name in _LISTS:
        return [each.text(f"each of {name}") for each in given.items(name)]
    if name in _FLAGS:
        return given.flag(name)
    try:
        if name in _DURATIONS:
            return read_duration(given.text(name))
        return int(given.text(name)) if name == "quorum" else given.text(name)
    except ValueError:
        raise given.error(f"{name} must be {'a whole number' if name == 'quorum' else 'a time such as 90m'}") from None


def _case(value: Value, tenant: str | None) -> Case:
    found = value.fields("a test", ("name", "call", "expect"))
    call, expect = _required(value, found, "call"), _required(value, found, "expect").text("expect").lower()
    if expect not in _OUTCOMES:
        raise found["expect"].error(f"expect must be one of {', '.join(_OUTCOMES)}")
    given = call.fields("a call", Subject.__struct_fields__)
    try:
        variables: dict[str, Any] = {"now": time.time()} | ({"tenant": tenant} if tenant else {})
        for name, each in given.items():
            variables[name] = each.plain() if name in ("args", "metadata", "called") else each.text(name)
        if "now" in given:
            moment = datetime.fromisoformat(variables["now"])
            variables["now"] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return Case(
            value.line, msgspec.convert(variables | {"user": person_key(variables.get("user", ""))}, Subject), expect
        )
    except ValueError as error:
        raise call.error(f"the call cannot be read: {error}") from None
