"""A run's journal, drawn as a timeline."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from interlock.channels.terminal import inert
from interlock.channels.view.narration import Tone, elapsed, excerpt, rows_of
from interlock.channels.view.text import one_line
from interlock.schemas.journal import Record

_STYLES: dict[Tone, str] = {
    "plain": "",
    "quiet": "dim",
    "input": "cyan",
    "model": "magenta",
    "tool": "blue",
    "attention": "yellow",
    "good": "green",
    "bad": "red",
}


def timeline(records: Sequence[Record], *, skip: int = 0, full: bool = False) -> Table:
    """The records after the first `skip`, timed from the start of the run."""
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", style="dim", no_wrap=True, min_width=7)
    table.add_column(no_wrap=True, min_width=13)
    table.add_column(overflow="fold")
    for record in records[skip:]:
        for row in rows_of(record):
            label = Text(f"● {one_line(row.label)}", style=_STYLES[row.tone])
            table.add_row(elapsed(record.at - records[0].at), label, inert(row.text if full else excerpt(row.text)))
    return table
