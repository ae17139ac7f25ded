"""Ids. A run id names its partition and sorts by time; a request id names its run and its journal record."""

import os
import re
import time

_RUN = re.compile(r"run_(0|[1-9][0-9]{0,3})_[0-9a-f]{25}")
_REQUEST = re.compile(r"req_((?:0|[1-9][0-9]{0,3})_[0-9a-f]{25})_([0-9]{3}|[1-9][0-9]{3,11})")


def new_token() -> str:
    return os.urandom(10).hex()


def new_run_id(partition: int) -> str:
    return f"run_{partition}_{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()}"


def request_id(run_id: str, seq: int) -> str:
    return f"req{run_id[3:]}_{seq:03d}"


def partition_of(run_or_request_id: str) -> int:
    return int(run_or_request_id.split("_", 2)[1])


def parse_run_id(typed: str) -> str | None:
    """The id in its stored spelling, or None if the text is no run id."""
    match = _RUN.fullmatch(typed.strip().lower())
    return match[0] if match else None


def parse_request_id(typed: str) -> str | None:
    """The id in its stored spelling, or None if the text is no request id."""
    match = _REQUEST.fullmatch(typed.strip().lower())
    return match[0] if match else None


def locate_request(request: str) -> tuple[str, int]:
    """The request's run, and the number of the record that opened it."""
    run, _, seq = request.rpartition("_")
    return f"run{run[3:]}", int(seq)
