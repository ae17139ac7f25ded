"""Reading a decision that some program added to the decision stream with XADD."""

from typing import Any

from interlock.schemas.decisions import Answer, Approve, Ballot, Decision, Grant, Reject, Voter
from interlock.schemas.durations import read_duration
from interlock.schemas.exact import read_exactly
from interlock.schemas.limits import MAX_DECISION_BYTES, MAX_NAME_LENGTH
from interlock.schemas.scope import checked_person

_COMMON = ("request", "verdict", "by")
_OPTIONAL = {
    "approve": ("reason", "arguments", "override", "grant", "uses", "when"),
    "reject": ("reason",),
    "answer": ("value",),
}


def read_decision_entry(ballot_id: str, entry: list[bytes]) -> Ballot:
    """Raises `ValueError` for anything that is not clearly one decision. The message never quotes a value."""
    if sum(map(len, entry)) > MAX_DECISION_BYTES:
        raise ValueError(f"the decision is over the limit of {MAX_DECISION_BYTES:,} bytes")
    pairs = list(zip(entry[::2], entry[1::2], strict=True))
    try:
        fields = {name.decode().strip().lower(): value.decode("utf-8-sig").strip() for name, value in pairs}
    except UnicodeDecodeError:
        raise ValueError("the fields must be UTF-8 text") from None
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    if missing := [name for name in _COMMON if not fields.get(name)]:
        raise ValueError(f"the decision lacks: {', '.join(missing)}")
    verdict = fields["verdict"].lower()
    if verdict not in _OPTIONAL:
        raise ValueError("verdict must be approve, reject or answer")
    allowed = (*_COMMON, *_OPTIONAL[verdict], "digest")
    if extra := sorted(fields.keys() - set(allowed)):
        raise ValueError(f"{verdict} does not take {', '.join(extra):.100}; its fields are {', '.join(allowed)}")
    if len(fields["by"]) > MAX_NAME_LENGTH:
        raise ValueError(f"by is over {MAX_NAME_LENGTH} characters")
    digest = fields["digest"].lower() if "digest" in fields else None
    voter = Voter(checked_person("by", fields["by"]), "redis")
    return Ballot.of(ballot_id, fields["request"], _decision(verdict, fields), voter, digest)


def _decision(verdict: str, fields: dict[str, str]) -> Decision:
    if verdict == "reject":
        return Reject(fields.get("reason", ""))
    if verdict == "answer":
        return Answer(_json(fields, "value", object, 'JSON, such as 3, true or "text" with its quotes'))
    arguments = _json(fields, "arguments", dict, "a JSON object") if "arguments" in fields else None
    if (override := fields.get("override", "false").lower()) not in ("true", "false"):
        raise ValueError("override must be true or false")
    return Approve(arguments, note=fields.get("reason", ""), override=override == "true", grant=_grant(fields))


def _grant(fields: dict[str, str]) -> Grant | None:
    if "grant" not in fields:
        if fields.keys() & {"uses", "when"}:
            raise ValueError("uses and when need grant, which says for how long")
        return None
    try:
        uses = int(fields["uses"]) if "uses" in fields else None
        return Grant(read_duration(fields["grant"]), uses, fields.get("when"))
    except ValueError:
        raise ValueError("grant must be a length of time such as 90m, and uses a whole number from 1") from None


def _json(fields: dict[str, str], name: str, kind: type, expected: str) -> Any:
    try:
        value = read_exactly(fields.get(name, ""))
    except ValueError as error:
        raise ValueError(f"{name} must be {expected} ({error})") from None
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {expected}")
    return value
