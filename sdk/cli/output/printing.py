"""What commands hand back: text, tables and JSON."""

import json
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from interlock.channels.grid import Grid
from interlock.channels.terminal import inert, local_time, open_console
from interlock.channels.view.text import one_line
from interlock.schemas.codec import as_json

console = open_console()
_UNFOLDED = ("ID", "RUN", "STATUS", "CHECKPOINT", "AFTER", "AT")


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


def table(headings: str, rows: Iterable[Sequence[object]]) -> Grid:
    """Cells are inert and fold. Ids stay on one line, so that they can be copied. `_` in a heading is a space."""
    names = [heading.replace("_", " ") for heading in headings.split()]
    cells = [[value if isinstance(value, Text) else inert(_cell(value)) for value in row] for row in rows]

    def folding() -> Table:
        drawn = Table(box=None, pad_edge=False, header_style="dim")
        for name in names:
            drawn.add_column(name, overflow="fold", no_wrap=name in _UNFOLDED)
        for row in cells:
            drawn.add_row(*row)
        return drawn

    return Grid([[inert(name, "dim") for name in names], *cells], folding)


def long_table(headings: str, rows: Iterable[Sequence[object]]) -> str:
    """Unfolded columns, for thousands of rows, which Rich would take seconds to lay out."""
    lines = [headings.split(), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)) for line in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else one_line(value)


def short_time(seconds: float) -> str:
    """Without the year and the zone."""
    return local_time(seconds)[5:19]


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"
