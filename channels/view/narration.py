"""A run's journal in words, for the timelines of the terminal and the inbox."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from interlock.channels.view.text import literal
from interlock.schemas.asks import policy_of
from interlock.schemas.damage import MISSHAPEN
from interlock.schemas.files import described
from interlock.schemas.holds import Hold
from interlock.schemas.journal import REMOVED, Kind, Record
from interlock.schemas.results import RunKind, RunResult, RunSummary
from interlock.schemas.rules import Cause
from interlock.schemas.transcript import files_of

_EXCERPT = 400
_GOOD = frozenset({"completed", "success", "approved", "answered", "resolved"})
# Its request says all that there is to say.
_WORKINGS_OF_AN_ASK = (Kind.INPUT, Kind.MODEL_REPLY, Kind.CALL_MADE, Kind.CALL_STARTED, Kind.CALL_FINISHED)

# A record's facts and payload together. Retention may have dropped the payload, so any field may be missing.
Fields = dict[str, Any]
Tone = Literal["plain", "quiet", "input", "model", "tool", "attention", "good", "bad"]


class Row(NamedTuple):
    label: str
    text: str = ""
    tone: Tone = "plain"
    prose: bool = False


def title_of(run: RunSummary) -> str:
    titles = {
        "call": f"{run.tool} through {run.agent}",
        "ask": f"Ask under {policy_of(run.agent)}",
        "rules": "Change of rules",
    }
    return titles.get(run.kind, run.agent)


def story(
    records: Sequence[Record], kind: RunKind, *, skip: int = 0, damaged: Sequence[int] = ()
) -> list[tuple[str, Row]]:
    """The rows of the records after the first `skip`, each with its time from the start of the run."""
    rows = [(each.seq, elapsed(each.at - records[0].at), row) for each in records[skip:] for row in rows_of(each, kind)]
    rows += [(seq, "", _damaged(seq)) for seq in damaged]
    return [(after, row) for _, after, row in sorted(rows, key=lambda each: each[0])]


def rows_of(record: Record, kind: RunKind = "agent") -> list[Row]:
    try:
        rows = [row._replace(label=str(row.label), text=str(row.text)) for row in _rows(record, kind)]
    except MISSHAPEN:
        return [_damaged(record.seq)]
    if not record.text_removed or (kind == "ask" and not rows):
        return rows
    return [row._replace(text=f"{row.text} {REMOVED}".lstrip()) for row in rows or [Row("call", tone="input")]]


def _damaged(seq: int) -> Row:
    return Row("damaged", f"Record {seq} is damaged and cannot be read.", "bad")


def _rows(record: Record, kind: RunKind) -> Iterator[Row]:
    fields = (record.payload or {}) | record.facts
    if kind == "ask" and (record.kind in _WORKINGS_OF_AN_ASK or fields.get("status") in ("completed", "blocked")):
        return
    if record.kind is Kind.RUN_STARTED and kind != "agent":
        yield Row("started", f"by {fields['user']}" if "user" in fields else "", "quiet")
    elif record.kind is Kind.CALL_MADE:
        yield from (
            Row("call", _call(each["name"], each["arguments"]), "input") for each in fields.get("tool_calls", ())
        )
    elif record.kind is Kind.MODEL_REPLY:
        calls = fields.get("tool_calls") or ()
        if fields.get("text") or not calls:
            yield Row("model", fields.get("text", ""), "model", prose=True)
        for call in calls:
            yield Row("model", f"wants {_call(call.get('name'), call.get('arguments'))}", "model")
    elif describe := _DESCRIBERS.get(record.kind):
        yield describe(fields)
    else:
        yield Row(record.kind.replace("_", " "), _pairs(fields))
    for holder in fields.get("messages") or [fields]:
        yield from (Row("file", described(file), "quiet") for file in files_of(holder))


def _origin(fields: Fields) -> str:
    relations = {"agent": "agent", "parent": "for", "forked_from": "forked from"}
    return ", ".join(f"{words} {fields[name]}" for name, words in relations.items() if name in fields)


def _input(fields: Fields) -> Row:
    if messages := fields.get("messages"):
        last = _sentence(messages[-1]["role"], messages[-1].get("content"))
        return Row("input", f"a conversation of {len(messages)}, ending with {last}", "input", prose=True)
    return Row("input", fields.get("text", ""), "input", prose=True)


def _guardrail(fields: Fields) -> Row:
    text = _sentence(f"{fields.get('outcome')} the {fields.get('stage')}", fields.get("message"))
    return Row("guardrail", text, "attention" if fields.get("outcome") == "rewrote" else "bad")


def _model_retry(fields: Fields) -> Row:
    how = "with less of the conversation" if "room" in fields else f"in {fields.get('delay')} s"
    return Row("model retry", _sentence(f"again {how}", fields.get("message")), "attention")


def _call_started(fields: Fields) -> Row:
    again = f", start {fields['start']}" if fields.get("start", 1) > 1 else ""
    givers = ", ".join(fields.get("approved_by", ()))
    always = f", approved always by {givers}" if fields.get("always") else ""
    always += f", under {fields['grant']} of {givers}" if "grant" in fields else ""
    always += "" if givers else _because(", allowed by", fields)
    child = f", as {fields['child']}" if "child" in fields else ""
    return Row("tool", _call(fields.get("tool"), fields.get("arguments")) + again + child + always, "tool")


def _call_denied(fields: Fields) -> Row:
    """The text names its rules too, but last, where an excerpt or retention drops them."""
    return Row("denied", _sentence(fields.get("tool", "") + _because(", by", fields), fields.get("text")), "bad")


def _call_finished(fields: Fields) -> Row:
    status = fields.get("status", "success")
    text = _sentence(fields.get("tool"), fields.get("text"))
    return Row("result", text, "tool") if status == "success" else Row(status, text, "bad")


def _request_opened(fields: Fields) -> Row:
    kind = str(fields.get("request_kind")).replace("_", " ")
    subject = f"{kind} of {fields['tool']}" if kind == "approval" else _sentence(kind, fields.get("prompt"))
    subject += "\n" if "\n" in subject else ""  # it may end in a block of code
    return Row(
        "waiting",
        f"{subject}{_because(', because of', fields)} ({fields.get('request')})",
        "attention",
        prose=kind == "question",
    )


def _because(words: str, fields: Fields) -> str:
    return f"{words} {', '.join(str(Cause(**cause)) for cause in fields['causes'])}" if "causes" in fields else ""


def _break_glass(fields: Fields) -> Row:
    return Row(
        "break glass",
        _sentence(f"{fields.get('by')} overrode {fields.get('request')}", fields.get("note")),
        "bad",
        prose=True,
    )


def _decision(fields: Fields) -> Row:
    said = f"{fields.get('by')} says {fields.get('verdict')}" + (" always" if fields.get("always") else "")
    if "result" in fields:
        said += f" {literal(fields['result'])}"
    remark = f" ({fields['note']})" if fields.get("note") else ""
    text = _sentence(said + remark, fields.get("outcome"), fields.get("message"))
    return Row("decision", text, "attention", prose=bool(remark) and "result" not in fields)


def _request_settled(fields: Fields) -> Row:
    outcome = fields.get("outcome", "settled")
    parts = [f"by {', '.join(fields['by'])} via {fields.get('channel')}"] if fields.get("by") else []
    if fields.get("always"):
        parts.append("always for this tool in this session")
    if "grant" in fields:
        parts.append(f"with {fields['grant']}")
    if "arguments" in fields:
        parts.append(f"edited to {_pairs(fields['arguments'])}")
    if "value" in fields:
        parts.append(f"with {literal(fields['value'])}")
    if "successor" in fields:
        parts.append(f"replaced by {fields['successor']}")
    return Row(outcome, ", ".join(parts) or fields.get("request", ""), _tone_of(outcome))


def _run_ended(fields: Fields) -> Row:
    status = fields.get("status", "ended")
    return Row(status, fields.get("message", ""), _tone_of(status))


def _run_retried(fields: Fields) -> Row:
    who = f" by {fields['by']} via {fields.get('channel')}" if "by" in fields else ""
    return Row("retried", f"after {fields.get('code')}{who}", "attention")


_DESCRIBERS: dict[Kind, Callable[[Fields], Row]] = {
    Kind.RUN_STARTED: lambda fields: Row("started", _origin(fields), "quiet"),
    Kind.INPUT: _input,
    Kind.GUARDRAIL: _guardrail,
    Kind.MODEL_CALLED: lambda _: Row("model", "answered; held for the output guardrails", "model"),
    Kind.MODEL_RETRY: _model_retry,
    Kind.SUMMARY: lambda fields: Row("summary", fields.get("text", ""), "quiet", prose=True),
    Kind.HANDOFF: lambda fields: Row("handoff", f"from {fields['from']} to {fields['to']}", "attention"),
    Kind.CALL_DENIED: _call_denied,
    Kind.CALL_STARTED: _call_started,
    Kind.CALL_FINISHED: _call_finished,
    Kind.LATE_RESULT: lambda fields: Row("late result", _sentence(fields.get("tool"), fields.get("text")), "attention"),
    Kind.STEP_STARTED: lambda fields: Row("step", _sentence(fields.get("tool"), fields.get("step")), "tool"),
    Kind.STEP_FINISHED: lambda fields: Row("step done", _sentence(fields.get("tool"), fields.get("step")), "tool"),
    Kind.PROGRESS: lambda fields: Row(
        "progress", _sentence(fields.get("tool"), fields.get("text")), "quiet", prose=True
    ),
    Kind.REQUEST_REMINDED: lambda fields: Row("reminder", fields.get("request", ""), "attention"),
    Kind.REQUEST_ESCALATED: lambda fields: Row("escalated", f"to {', '.join(fields.get('to', ()))}", "attention"),
    Kind.REQUEST_OPENED: _request_opened,
    Kind.DECISION: _decision,
    Kind.REQUEST_SETTLED: _request_settled,
    Kind.BREAK_GLASS: _break_glass,
    Kind.RULES_APPLIED: lambda fields: Row("applied", f"version {fields['version']} by {fields['by']}", "attention"),
    Kind.GRANT_REVOKED: lambda fields: Row("revoked", f"{fields['grant']} by {fields['by']}", "attention"),
    Kind.RUN_HELD: lambda fields: Row("held", str(Hold(fields["quota"], fields["until"])), "attention"),
    Kind.RUN_RELEASED: lambda _: Row("released", "no longer held", "attention"),
    Kind.RUN_ENDED: _run_ended,
    Kind.RUN_RETRIED: _run_retried,
    Kind.CALL_REOPENED: lambda fields: Row("reopened", fields.get("tool", ""), "attention"),
}


def _tone_of(word: str) -> Tone:
    return "good" if word in _GOOD else "bad"


def _sentence(*parts: object) -> str:
    return ": ".join(str(part) for part in parts if part)


def _pairs(values: Fields) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in values.items())


def _call(tool: object, arguments: object) -> str:
    if arguments is None:
        return str(tool)
    return f"{tool}({_pairs(arguments) if isinstance(arguments, dict) else literal(arguments)})"


def answer_is_removed(run: RunResult) -> bool:
    return run.status == "completed" and run.final_output is None and run.kind != "rules"


def answer_of(run: RunResult) -> str:
    if answer_is_removed(run):
        return REMOVED
    return run.final_output if isinstance(run.final_output, str) else literal(run.final_output)


def excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}… ({len(text) - _EXCERPT:,} more characters)"


def elapsed(milliseconds: int) -> str:
    seconds = milliseconds / 1000
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"+{seconds / length:.1f}{unit}"
    return f"+{seconds:.2f}s"
