"""Posted forms."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def single_fields(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Raises `ValueError` for a repeated field, of which a dict would keep only one value."""
    fields: dict[str, T] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {name!r:.80} is given twice, which is ambiguous")
        fields[name] = value
    return fields
