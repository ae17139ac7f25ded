"""Ids. A run id names its partition and sorts by time; a request id names its run and its journal record."""

import os
import re
import time

_RUN = re.compile(r"run_(0|[1-9][0-9]{0,3})_[0-9a-f]{25}")
_REQUEST = re.compile(r"req_((?:0|[1-9][0-9]{0,3})_[0-9a-f]{25})_([0-9]{3}|[1-9][0-9]{3,11})")


_spare_tokens: list[str] = []
os.register_at_fork(after_in_child=_spare_tokens.clear)


def new_token() -> str:
    """80 random bits. They are fetched in bulk, since each system call also hands the GIL to another thread."""
    while True:
        try:
            return _spare_tokens.pop()
        except IndexError:
            _spare_tokens.extend(os.urandom(10 * 256).hex(" ", 10).split())


def new_run_id(partition: int) -> str:
    return f"run_{partition}_{time.time_ns() // 1_000_000:011x}{new_token()[:14]}"


def first_run_id_at(milliseconds: int) -> str:
    """Sorts between the runs that were made before that time and the others."""
    return f"run_0_{milliseconds:011x}{'0' * 14}"


def request_id(run_id: str, seq: int) -> str:
    return f"req{run_id[3:]}_{seq:03d}"


def partition_of(run_or_request_id: str) -> int:
    return int(run_or_request_id.split("_", 2)[1])


def time_order(run_id: str) -> str:
    """Sorts runs by age, across partitions."""
    return run_id.rpartition("_")[2]


def parse_run_id(typed: str) -> str | None:
    """The id in its stored spelling, or None if the text is no run id."""
    match = _RUN.fullmatch(str(typed).strip().lower())
    return match[0] if match else None


def parse_request_id(typed: str) -> str | None:
    """The id in its stored spelling, or None if the text is no request id."""
    match = _REQUEST.fullmatch(str(typed).strip().lower())
    return match[0] if match else None


def locate_request(request: str) -> tuple[str, int]:
    """The request's run, and the number of the record that opened it."""
    run, _, seq = request.rpartition("_")
    return f"run{run[3:]}", int(seq)
