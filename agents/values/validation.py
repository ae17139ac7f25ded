"""JSON Schema validation."""

from collections.abc import Callable, Iterator
from datetime import datetime, time
from functools import partial
from itertools import islice
from typing import Any

import jsonschema_rs

from interlock.agents.callbacks import running_scrubber
from interlock.agents.values.secrets import has_secrets
from interlock.schemas.errors import SchemaError
from interlock.schemas.text import MASK, abridged

_PROBLEMS_SHOWN = 5


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text.upper())
    except ValueError:
        return False
    return True


# JSON Schema wants an offset on a time and only ASCII in a URL. Python's types have their own say on both.
_TYPED_FORMATS: dict[str, Any] = {
    "date-time": partial(_parses, datetime.fromisoformat),
    "time": partial(_parses, time.fromisoformat),
    "uri": jsonschema_rs.validator_for({"format": "iri"}, validate_formats=True).is_valid,
}


class Validator:
    def __init__(self, schema: dict[str, Any], *, what: str, typed: bool = False) -> None:
        if not isinstance(schema, dict):
            raise SchemaError(f"{what} must be a JSON Schema as a dict, not {type(schema).__name__}")
        try:
            # Offline, so that a `$ref` in someone else's schema cannot make a worker fetch an address.
            self._validator = jsonschema_rs.validator_for(
                schema,
                formats=_TYPED_FORMATS if typed else None,
                offline=True,
                validate_formats=True,
                mask=MASK if has_secrets(schema) else None,
            )
        except (ValueError, TypeError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(f"{what} is not a usable JSON Schema: {str(error).splitlines()[0]}") from error

    def problem(self, value: Any) -> str | None:
        if self._validator.is_valid(value):
            return None
        scrub = running_scrubber.get()  # before the cut, or half a secret would not be recognised
        return "; ".join(
            f"{'.'.join(map(str, error.instance_path))}: {abridged(scrub(error.message), 300)}".removeprefix(": ")
            for error in islice(_with_reasons(self._validator.iter_errors(value)), _PROBLEMS_SHOWN)
        )


def _with_reasons(errors: Any) -> Iterator[Any]:
    """That a value fits no member of a union does not say which bound it broke. Each member's first objection does."""
    for error in errors:
        yield error
        if error.kind.name in ("anyOf", "oneOf"):
            for objections in error.kind.context:
                yield from _with_reasons(objections[:1])
