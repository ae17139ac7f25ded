"""Requests on a terminal: drawing one so that its text is inert, and asking yes or no."""

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Protocol

from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from interlock.channels.grid import Grid
from interlock.channels.view import contents
from interlock.channels.view.fields import answer_fields, choices_of, numbered
from interlock.channels.view.offers import offers
from interlock.channels.view.prose import is_prose, readable
from interlock.channels.view.text import one_line, value_lines
from interlock.schemas.requests import PendingAction, Question
from interlock.schemas.text import visible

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


def inert(value: object, style: str = "", *, prose: bool = False) -> Text:
    """Untrusted text that can neither drive the terminal nor hide anything."""
    return Text((readable if prose else visible)(str(value)), style=style, overflow="fold")


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def fields(rows: Iterable[tuple[str, Text | str]]) -> Grid:
    """Labels beside values. A value folds inside its own column, so it is never cut and cannot forge a label."""
    cells = [(inert(label, "dim"), value if isinstance(value, Text) else inert(value)) for label, value in rows]

    def folding() -> Table:
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for row in cells:
            table.add_row(*row)
        return table

    return Grid(cells, folding)


def render_request(action: PendingAction) -> Panel:
    """Everything a person needs in order to decide, with the arguments in full."""
    rows = [("asks", inert(action.prompt, prose=is_prose(action)))]
    if warning := contents.warning(action):
        rows.append(("warning", inert(warning, "bold red")))
    rows += map(_section_row, (*contents.asked(action), *contents.decided(action)))
    if action.question is not None and "answer" in offers(action):
        rows += _answer_rows(action, action.question)
    rows += [(label.lower(), inert(fact)) for label, fact in contents.facts(action).items()]
    if action.expires_at is not None:
        rows.append(("expires", inert(local_time(action.expires_at))))
    rows += [("run", inert(action.run_id)), ("request", inert(action.id, "bold"))]
    return _panel(contents.title(action), rows)


def _panel(title: str, rows: list[tuple[str, Text]]) -> Panel:
    heading = inert(title, "bold yellow")
    return Panel(fields(rows), title=heading, title_align="left", border_style="yellow", expand=False)


def _section_row(section: contents.Section) -> tuple[str, Text]:
    heading, body = section
    return heading.lower(), inert(body if isinstance(body, str) else "\n".join(value_lines(body)), "cyan")


def _answer_rows(action: PendingAction, question: Question) -> Iterator[tuple[str, Text]]:
    """A terminal takes the answer as one text, so an object is typed whole."""
    if not question.options:
        (field,) = answer_fields(action, most=0)
        yield "takes", inert(one_line(field.hint or "text"))
        return
    for number, choice in enumerate(choices_of(action), 1):
        names = choice.value if choice.label == choice.value else f"{choice.value}: {choice.label}"
        text = f"{names} ({choice.remarks})" if choice.remarks else names
        yield f"option {number}" if numbered(question.options) else "option", inert(one_line(text))


def cli_confirm(tool: Named, parameters: Mapping[str, Any]) -> bool:
    """For `Agent(confirm=cli_confirm)`: asks on the terminal, one call at a time. The end of input is a no."""
    rows = [("tool", inert(one_line(tool.name), "bold"))]
    if parameters:
        rows.append(_section_row(("Arguments", parameters)))
    with _PROMPTING:
        console = open_console(stderr=True)
        console.print(_panel("Approval needed", rows))
        return ask_yes_no(console, "Approve?")


def ask_yes_no(console: Console, question: str) -> bool:
    """Asks until the answer is clear. An empty line or the end of input is a no."""
    try:
        while (typed := ask_line(console, question, "y/N").lower()) not in _ANSWERS:
            console.print("Answer y or n.")
    except EOFError:
        console.print("no (end of input)")
        return False
    return _ANSWERS[typed]


def ask_line(console: Console, question: str, hint: str) -> str:
    """Raises `EOFError` at the end of input."""
    console.print(inert(question, "bold"), inert(f"[{hint}] "), end="")
    line = sys.stdin.readline() if sys.stdin else ""
    if not line:
        raise EOFError
    if not sys.stdin.isatty():
        console.print(inert(line.strip()))  # nothing else echoes piped input
    return line.strip()
