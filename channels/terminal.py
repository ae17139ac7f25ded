"""Requests on a terminal: drawing one so that its text is inert, and asking yes or no."""

import json
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Protocol

from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from interlock.channels.view.typed_answers import numbered
from interlock.schemas.requests import PendingAction, Question, RequestKind
from interlock.schemas.text import visible

_HEADINGS = {
    RequestKind.APPROVAL: "Approval needed",
    RequestKind.QUESTION: "Question",
    RequestKind.BREAKPOINT: "Breakpoint",
    RequestKind.IN_DOUBT: "In doubt: this call may already have happened",
}
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": False}
# Output for a file or a pipe has no edge to wrap at, and folded lines would defeat grep.
_PIPE_WIDTH = 200
_PROMPTING = threading.Lock()


class Named(Protocol):
    """A `Tool`."""

    @property
    def name(self) -> str: ...


def open_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup or emoji codes in what it prints."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def inert(value: object, style: str = "") -> Text:
    """Untrusted text that can neither drive the terminal nor hide anything."""
    return Text(visible(str(value)), style=style, overflow="fold")


def one_line(value: object) -> str:
    """Untrusted text for a place where a line break would let it pose as a line of ours."""
    return visible(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def literal(value: object) -> str:
    """A value as JSON, so that `"1"` differs from `1` and spaces at the ends show."""
    return visible(json.dumps(value, ensure_ascii=False))


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def fields(rows: Iterable[tuple[str, Text]]) -> Table:
    """Labels beside values. A value folds inside its own column, so it is never cut and cannot forge a label."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(inert(label), value)
    return table


def render_request(action: PendingAction) -> Panel:
    """Everything a person needs in order to decide, with the arguments in full."""
    rows = [("asks", inert(action.prompt))]
    if action.tool_name is not None:
        rows.append(("tool", inert(one_line(action.tool_name), "bold")))
    if action.arguments:
        rows.append(("arguments", _arguments(action.arguments)))
    if action.preview:
        rows.append(("preview", inert(action.preview)))
    if action.question is not None:
        rows += _question_rows(action.question)
    owner = f"{action.agent}, tenant {action.scope.tenant}"
    rows.append(("agent", inert(one_line(f"{owner}, for {action.scope.user}" if action.scope.user else owner))))
    if action.approvers is not None:
        rows.append(("approvers", inert(one_line(", ".join(map(approver, action.approvers))))))
    if action.quorum > 1:
        voters = f" ({', '.join(action.votes)})" if action.votes else ""
        rows.append(("votes", inert(one_line(f"{len(action.votes)} of {action.quorum}{voters}"))))
    for each in action.proposed_results:
        rows.append(("proposed", inert(one_line(f"{literal(each.text)} ({', '.join(each.by)})"))))
    if action.expires_at is not None:
        rows.append(("expires", inert(local_time(action.expires_at))))
    rows += [("run", inert(action.run_id)), ("request", inert(action.id, "bold"))]
    heading = Text(_HEADINGS[action.kind], style="bold yellow")
    return Panel(fields(rows), title=heading, title_align="left", border_style="yellow", expand=False)


def approver(name: str) -> str:
    return "any member" if name == "*" else name


def _arguments(arguments: Mapping[str, Any]) -> Text:
    return inert("\n".join(f"{one_line(name)} = {literal(value)}" for name, value in arguments.items()), "cyan")


def _question_rows(question: Question) -> Iterator[tuple[str, Text]]:
    if question.form == "review":
        yield "content", inert(question.details["content"], "cyan")
    elif isinstance(question.details, dict) and question.details:
        yield "details", _arguments(question.details)
    elif question.details is not None:
        yield "details", inert(literal(question.details))
    for number, option in enumerate(question.options, 1):
        names = option.id if option.label == option.id else f"{option.id}: {option.label}"
        text = f"{names} ({option.description})" if option.description else names
        yield f"option {number}" if numbered(question.options) else "option", inert(one_line(text))
    if question.form == "input" and question.schema:
        simple = set(question.schema) == {"type"}
        yield "takes", inert(one_line(question.schema["type"]) if simple else literal(question.schema))


def cli_confirm(tool: Named, parameters: Mapping[str, Any]) -> bool:
    """For `Agent(confirm=cli_confirm)`: asks on the terminal, one call at a time. The end of input is a no."""
    rows = [("tool", inert(one_line(tool.name), "bold"))]
    if parameters:
        rows.append(("arguments", _arguments(parameters)))
    heading = Text(_HEADINGS[RequestKind.APPROVAL], style="bold yellow")
    with _PROMPTING:
        console = open_console(stderr=True)
        console.print(Panel(fields(rows), title=heading, title_align="left", border_style="yellow", expand=False))
        return ask_yes_no(console, "Approve?")


def ask_yes_no(console: Console, question: str) -> bool:
    """Asks until the answer is clear. An empty line or the end of input is a no."""
    while True:
        console.print(inert(question, "bold"), Text("[y/N] "), end="")
        line = sys.stdin.readline() if sys.stdin else ""
        if not line:
            console.print("no (end of input)")
            return False
        typed = line.strip().lower()
        if not sys.stdin.isatty():
            console.print(inert(typed))  # nothing else echoes piped input
        if typed in _ANSWERS:
            return _ANSWERS[typed]
        console.print("Answer y or n.")
