"""Stored data that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

from interlock.schemas.codec import UNREADABLE
from interlock.schemas.errors import ErrorCode, InterlockError

# What comes of bytes that do not decode, or of a record that lacks a field or has one of another type.
MISSHAPEN = (*UNREADABLE, ValueError, LookupError, TypeError, AttributeError)


class DamagedError(InterlockError):
    """A run's head, or with `seq` one of its records, is not as it was written."""

    code = ErrorCode.DAMAGED

    @classmethod
    def of(cls, run_id: str, seq: int | None = None) -> "DamagedError":
        what = "the head" if seq is None else f"record {seq}"
        return cls(f"{what} of {run_id} is damaged in Redis and cannot be read").of_run(run_id)


class DamagedObjectError(DamagedError):
    """An object of the cold store is missing, or not as it was written."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"the cold store's object {name} is {fault}; restore it, or see `interlock write-off --help`")


@contextmanager
def reading(run_id: str, seq: int) -> Iterator[None]:
    try:
        yield
    except MISSHAPEN as error:
        raise DamagedError.of(run_id, seq) from error
