"""Runs, drawn for a person or laid out as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs
from rich.table import Table
from rich.text import Text

from interlock.channels.grid import Grid
from interlock.channels.terminal import fields, inert, local_time, render_request
from interlock.channels.view.narration import Tone, excerpt, story, title_of
from interlock.channels.view.offers import Act, offers
from interlock.channels.view.text import one_line
from interlock.cli.output.printing import console, say, short_time, table
from interlock.schemas.journal import Record
from interlock.schemas.requests import PendingAction
from interlock.schemas.results import RunKind, RunResult, RunSummary
from interlock.schemas.run import RunStatus

_STATUS_STYLES: dict[str, str] = {
    RunStatus.QUEUED: "dim",
    RunStatus.RUNNING: "cyan",
    RunStatus.INTERRUPTED: "yellow",
    "held": "yellow",
    **dict.fromkeys(("completed", "approved", "answered", "allowed"), "green"),
}
_TONE_STYLES: dict[Tone, str] = {
    "plain": "",
    "quiet": "dim",
    "input": "cyan",
    "model": "magenta",
    "tool": "blue",
    "attention": "yellow",
    "good": "green",
    "bad": "red",
}
_COMMANDS: dict[Act, str] = {
    "approve": "approve {}",
    "always": "approve {} --always",
    "grant": "approve {} --grant TIME [--uses N] [--same ARGUMENT] [--when CEL]",
    "reject": "reject {} --reason TEXT",
    "override": "approve {} --override",
}


def run_as_json(run: RunSummary) -> dict[str, Any]:
    """The run with every field of its scope and usage, which the stored form omits when they are defaults."""
    return structs.asdict(run) | {"scope": structs.asdict(run.scope), "usage": structs.asdict(run.usage)}


def request_as_json(action: PendingAction) -> dict[str, Any]:
    return structs.asdict(action) | {"scope": structs.asdict(action.scope)}


def status_of(run: RunSummary) -> Text:
    return inert(run.outcome, _STATUS_STYLES.get(run.outcome, "red"))


def run_table(runs: list[RunSummary]) -> Grid:
    rows = ((run.run_id, status_of(run), title_of(run), run.scope.tenant, short_time(run.created_at)) for run in runs)
    return table("RUN STATUS AGENT TENANT STARTED", rows)


def run_summary(run: RunResult) -> Grid:
    usage = run.usage
    spent = f"{usage.llm_calls} model calls, {usage.tool_calls} tool calls, {usage.total_tokens:,} tokens"
    scope = ", ".join(f"{name} {value}" for name, value in structs.asdict(run.scope).items() if value)
    rows = [
        ("run", inert(run.run_id, "bold")),
        (run.kind, inert(one_line(title_of(run)))),
        ("scope", inert(one_line(scope))),
        ("status", status_of(run)),
        ("started", inert(local_time(run.created_at))),
    ]
    if run.kind == "agent":
        rows.append(("usage", inert(f"{spent}, cost {usage.cost:g}" if usage.cost else spent)))
    if run.hold is not None:
        rows.append(("held", inert(str(run.hold), "yellow")))
    if run.error is not None:
        rows.append(("error", inert(f"{run.error.code}: {run.error.message}", "red")))
    return fields(rows)


def print_requests(actions: list[PendingAction]) -> None:
    for action in actions:
        console.print(render_request(action))
    request = actions[0].id if len(actions) == 1 else "REQUEST"
    hints = dict.fromkeys((label, command.format(request)) for action in actions for label, command in _hints(action))
    width = max(len(label) for label, _ in hints) + 2
    for label, command in hints:
        say(f"{label + ':':<{width}} interlock {command}", "dim")


def _hints(action: PendingAction) -> Iterator[tuple[str, str]]:
    for act, label in offers(action).items():
        command = _command(action, act)
        needs_note = act == "override" or (action.require_note and command.startswith("approve"))
        note = " --note TEXT" * needs_note
        yield label, command + note
        if act == "grant" and action.proposed_grant:
            yield "Approve with the proposed grant", "approve {} --grant proposed" + note


def _command(action: PendingAction, act: Act) -> str:
    question = action.question
    if act == "edit":
        return "answer {} < FILE" if question else "approve {} --arguments JSON"
    if act == "answer":
        return "answer {}" if question and question.credential else "answer {} VALUE"
    return _COMMANDS[act]


def timeline(
    records: Sequence[Record],
    kind: RunKind = "agent",
    *,
    skip: int = 0,
    full: bool = False,
    damaged: Sequence[int] = (),
) -> Table:
    """The records after the first `skip`, timed from the start of the run."""
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", style="dim", no_wrap=True, min_width=7)
    table.add_column(no_wrap=True, min_width=13)
    table.add_column(overflow="fold")
    for after, row in story(records, kind, skip=skip, damaged=damaged):
        label = Text(f"● {one_line(row.label)}", style=_TONE_STYLES[row.tone])
        table.add_row(after, label, inert(row.text if full else excerpt(row.text), prose=row.prose))
    return table
