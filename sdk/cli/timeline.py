"""A run's journal, drawn as a timeline."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rich.table import Table
from rich.text import Text

from interlock.channels.terminal import inert, literal, one_line
from interlock.schemas.journal import Kind, Record

_EXCERPT = 400
_GOOD = frozenset({"completed", "success", "approved", "answered", "resolved"})

# A record's facts and payload together. Retention may have dropped the payload, so any field may be missing.
Fields = dict[str, Any]


class Row(NamedTuple):
    label: str
    text: str = ""
    style: str = ""


def timeline(records: Sequence[Record], *, skip: int = 0, full: bool = False) -> Table:
    """The records after the first `skip`, timed from the start of the run."""
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", style="dim", no_wrap=True, min_width=7)
    table.add_column(no_wrap=True, min_width=13)
    table.add_column(overflow="fold")
    for record in records[skip:]:
        for row in _rows(record):
            label = Text(f"● {one_line(row.label)}", style=row.style)
            table.add_row(_elapsed(record.at - records[0].at), label, inert(row.text if full else _excerpt(row.text)))
    return table


def _rows(record: Record) -> Iterator[Row]:
    fields = (record.payload or {}) | record.facts
    if record.kind is Kind.MODEL_REPLY:
        calls = fields.get("tool_calls") or ()
        if fields.get("text") or not calls:
            yield Row("model", fields.get("text", ""), "magenta")
        for call in calls:
            yield Row("model", f"wants {_call(call.get('name'), call.get('arguments'))}", "magenta")
    elif describe := _DESCRIBERS.get(record.kind):
        yield describe(fields)
    else:
        yield Row(record.kind.replace("_", " "), _pairs(fields))


def _origin(fields: Fields) -> str:
    relations = {"agent": "agent", "parent": "for", "forked_from": "forked from"}
    return ", ".join(f"{words} {fields[name]}" for name, words in relations.items() if name in fields)


def _input(fields: Fields) -> Row:
    if messages := fields.get("messages"):
        last = _sentence(messages[-1]["role"], messages[-1].get("content"))
        return Row("input", f"a conversation of {len(messages)}, ending with {last}", "cyan")
    return Row("input", fields.get("text", ""), "cyan")


def _guardrail(fields: Fields) -> Row:
    text = _sentence(f"{fields.get('outcome')} the {fields.get('stage')}", fields.get("message"))
    return Row("guardrail", text, "yellow" if fields.get("outcome") == "rewrote" else "red")


def _model_retry(fields: Fields) -> Row:
    return Row("model retry", _sentence(f"again in {fields.get('delay')} s", fields.get("message")), "yellow")


def _call_started(fields: Fields) -> Row:
    again = f", start {fields['start']}" if fields.get("start", 1) > 1 else ""
    child = f", as {fields['child']}" if "child" in fields else ""
    return Row("tool", _call(fields.get("tool"), fields.get("arguments")) + again + child, "blue")


def _call_finished(fields: Fields) -> Row:
    status = fields.get("status", "success")
    text = _sentence(fields.get("tool"), fields.get("text"))
    return Row("result", text, "blue") if status == "success" else Row(status, text, "red")


def _request_opened(fields: Fields) -> Row:
    kind = str(fields.get("request_kind")).replace("_", " ")
    subject = f"{kind} of {fields['tool']}" if kind == "approval" else _sentence(kind, fields.get("prompt"))
    return Row("waiting", f"{subject} ({fields.get('request')})", "yellow")


def _decision(fields: Fields) -> Row:
    said = f"{fields.get('by')} says {fields.get('verdict')}"
    remark = f" ({fields['note']})" if fields.get("note") else ""
    return Row("decision", _sentence(said + remark, fields.get("outcome"), fields.get("message")), "yellow")


def _request_settled(fields: Fields) -> Row:
    outcome = fields.get("outcome", "settled")
    parts = [f"by {', '.join(fields['by'])} via {fields.get('channel')}"] if fields.get("by") else []
    if "arguments" in fields:
        parts.append(f"edited to {_pairs(fields['arguments'])}")
    if "value" in fields:
        parts.append(f"with {literal(fields['value'])}")
    if "successor" in fields:
        parts.append(f"replaced by {fields['successor']}")
    return Row(outcome, ", ".join(parts) or fields.get("request", ""), _verdict_style(outcome))


def _run_ended(fields: Fields) -> Row:
    status = fields.get("status", "ended")
    return Row(status, fields.get("message", ""), f"bold {_verdict_style(status)}")


_DESCRIBERS: dict[Kind, Callable[[Fields], Row]] = {
    Kind.RUN_STARTED: lambda fields: Row("started", _origin(fields), "dim"),
    Kind.INPUT: _input,
    Kind.GUARDRAIL: _guardrail,
    Kind.MODEL_CALLED: lambda _: Row("model", "answered; held for the output guardrails", "magenta"),
    Kind.MODEL_RETRY: _model_retry,
    Kind.CALL_DENIED: lambda fields: Row("denied", _sentence(fields.get("tool"), fields.get("text")), "red"),
    Kind.CALL_STARTED: _call_started,
    Kind.CALL_FINISHED: _call_finished,
    Kind.LATE_RESULT: lambda fields: Row("late result", _sentence(fields.get("tool"), fields.get("text")), "yellow"),
    Kind.STEP_STARTED: lambda fields: Row("step", _sentence(fields.get("tool"), fields.get("step")), "blue"),
    Kind.STEP_FINISHED: lambda fields: Row("step done", _sentence(fields.get("tool"), fields.get("step")), "blue"),
    Kind.PROGRESS: lambda fields: Row("progress", _sentence(fields.get("tool"), fields.get("text")), "dim"),
    Kind.REQUEST_REMINDED: lambda fields: Row("reminder", fields.get("request", ""), "yellow"),
    Kind.REQUEST_ESCALATED: lambda fields: Row("escalated", f"to {', '.join(fields.get('to', ()))}", "yellow"),
    Kind.REQUEST_OPENED: _request_opened,
    Kind.DECISION: _decision,
    Kind.REQUEST_SETTLED: _request_settled,
    Kind.RUN_ENDED: _run_ended,
}


def _verdict_style(word: str) -> str:
    return "green" if word in _GOOD else "red"


def _sentence(*parts: object) -> str:
    return ": ".join(str(part) for part in parts if part)


def _pairs(values: Fields) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in values.items())


def _call(tool: object, arguments: object) -> str:
    if arguments is None:
        return str(tool)
    return f"{tool}({_pairs(arguments) if isinstance(arguments, dict) else literal(arguments)})"


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}… ({len(text) - _EXCERPT:,} more characters)"


def _elapsed(milliseconds: int) -> str:
    seconds = milliseconds / 1000
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"+{seconds / length:.1f}{unit}"
    return f"+{seconds:.2f}s"
