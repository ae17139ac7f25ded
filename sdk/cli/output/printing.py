"""What commands hand back: text, JSON, one-line errors and exit codes."""

import json
import sys
from enum import IntEnum

from rich.console import RenderableType

from interlock.channels.terminal import open_console
from interlock.channels.view.text import one_line
from interlock.schemas.codec import as_json
from interlock.schemas.text import without_passwords

console = open_console()


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # an error, a refused decision, or a run that ended without an answer
    USAGE = 2
    NEEDS_PERSON = 3
    UNFINISHED = 4  # stored, but no worker has finished with it yet


def print_json(value: object) -> None:
    # ASCII only, so that control and direction-changing characters reach a terminal escaped.
    print(json.dumps(as_json(value), indent=2))


def present(value: object, drawn: RenderableType, *, as_json: bool) -> None:
    """The value for a program, or its drawing for a person. Text is drawn as one line."""
    if as_json:
        print_json(value)
    elif isinstance(drawn, str):
        say(drawn)
    else:
        console.print(drawn)


def say(message: object, style: str | None = None) -> None:
    """One line on standard output, left unfolded so that ids and commands can be copied."""
    console.print(one_line(message), style=style, soft_wrap=True)


def note(message: object) -> None:
    """One line on standard error."""
    print(one_line(message), file=sys.stderr, flush=True)


def complain(problem: object) -> None:
    note(without_passwords(f"error: {problem}"))
