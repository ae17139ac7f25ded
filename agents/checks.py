"""Checks on what users pass to constructors, and on the extras that they need. Each error names what is at fault."""

import importlib
import math
import re
from collections.abc import Iterable
from types import ModuleType
from typing import Any, TypeVar

from interlock.schemas.errors import ConfigurationError

MAX_WAIT_SECONDS = 10 * 365 * 86400
T = TypeVar("T")


def check_number(field: str, value: object, *, whole: bool = False, zero: bool = False) -> None:
    """None passes: it means no limit."""
    if value is None:
        return
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and isinstance(value, int | float) and 0 <= value < math.inf and (zero or value > 0)):
        kind = "whole number" if whole else "number"
        raise ValueError(f"{field} must be a {kind} {'of 0 or more' if zero else 'above 0'}, not {value!r}")


def check_wait(field: str, seconds: float | None) -> None:
    check_number(field, seconds)
    if (seconds or 0) > MAX_WAIT_SECONDS:
        raise ValueError(f"{field} is over ten years; it is in seconds, and None means never")


def check_flag(field: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{field} must be True or False, not {value!r}")


def check_callable(field: str, value: object) -> None:
    if value is not None and not callable(value):
        raise ValueError(f"{field} must be a function, not {value!r}")


def names(field: str, value: object) -> tuple[str, ...]:
    """A collection of names. A bare string is refused, since it would be read letter by letter."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise ValueError(f"{field} must be a list of names, such as [{value!r}]")
    found = tuple(value)
    if not all(isinstance(name, str) and name.strip() for name in found):
        raise ValueError(f"{field} must hold only names, not {found!r}")
    return tuple(name.strip() for name in found)


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{needed_by} needs the {error.name} package: run pip install '.[{extra}]' in a clone of Interlock"
        ) from error


def one(field: str, value: object, kind: type[T], hint: str = "") -> T:
    """Checks a setting of an agent."""
    if not isinstance(value, kind):
        raise TypeError(f"Agent.{field} takes {kind.__name__}, not {value!r:.80}{hint}")
    return value


def each(field: str, values: object, kind: Any, hint: str = "") -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"Agent.{field} takes a list, not {values!r:.80}")
    return tuple(one(field, value, kind, hint) for value in values)


def checked_address(field: str, given: object) -> str:
    """One bare e-mail address, which can add no header and no second recipient."""
    address = given.strip() if isinstance(given, str) else ""
    if not re.fullmatch(r"[^\s@<>,;:\"()\[\]\\]+@[\w-]+(\.[\w-]+)*", address) or not address.isprintable():
        raise ValueError(f"{field} must be one address such as ann@example.com, not {given!r:.80}")
    return address
