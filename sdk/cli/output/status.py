"""Exit codes, and lines on standard error. They need no Rich, which a worker can then do without."""

import sys
from enum import IntEnum

from interlock.channels.view.text import one_line
from interlock.schemas.text import without_passwords


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # an error, a refused decision, or a run that ended without an answer
    USAGE = 2
    NEEDS_PERSON = 3
    UNFINISHED = 4  # stored, but no worker has finished with it yet


def note(message: object) -> None:
    """One line on standard error."""
    print(one_line(message), file=sys.stderr, flush=True)


def complain(problem: object) -> None:
    note(without_passwords(f"error: {problem}"))
