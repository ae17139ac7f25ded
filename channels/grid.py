"""Text in columns on a terminal."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

_GAP = 2


class Grid:
    """Rich takes a millisecond to lay out a table's row, so it gets only those tables in which something must fold."""

    def __init__(self, rows: Sequence[Sequence[Text]], folding: Callable[[], Table]) -> None:
        self.height = len(rows)
        self._folding = folding
        self._rows = [[(cell.plain.expandtabs().split("\n"), cell.style) for cell in row] for row in rows]
        columns = zip(*self._rows, strict=True)
        self._widths = [max(cell_len(line) for lines, _ in column for line in lines) for column in columns]
        self._width = sum(self._widths) + _GAP * (len(self._widths) - 1)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        if self._width > options.max_width:
            return Measurement.get(console, options, self._folding())
        return Measurement(self._width, self._width)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self._width > options.max_width:
            yield self._folding()
            return
        gaps = [*[_GAP] * (len(self._widths) - 1), 0]
        for row in self._rows:
            styles = [console.get_style(style) for _, style in row]
            for line in zip_longest(*(lines for lines, _ in row), fillvalue=""):
                for text, style, width, gap in zip(line, styles, self._widths, gaps, strict=True):
                    yield Segment(text + " " * (width - cell_len(text) + gap), style)
                yield Segment.line()
