"""The tables of the operator's commands."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from interlock.channels.terminal import inert, local_time
from interlock.channels.view.text import one_line

_UNFOLDED = ("ID", "RUN", "STATUS", "CHECKPOINT", "AFTER", "AT")


def table(headings: str, rows: Iterable[Sequence[object]]) -> Table:
    """Cells are inert and fold. Ids stay on one line, so that they can be copied. `_` in a heading is a space."""
    drawn = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings.split():
        drawn.add_column(heading.replace("_", " "), overflow="fold", no_wrap=heading in _UNFOLDED)
    for row in rows:
        drawn.add_row(*(value if isinstance(value, Text) else inert(_cell(value)) for value in row))
    return drawn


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
