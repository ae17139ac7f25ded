"""JSON Schema validation."""

from itertools import islice
from typing import Any

import jsonschema_rs

from interlock.agents.callbacks import running_scrubber
from interlock.agents.values.secrets import has_secrets
from interlock.schemas.errors import SchemaError
from interlock.schemas.text import MASK, abridged

_PROBLEMS_SHOWN = 5


class Validator:
    def __init__(self, schema: dict[str, Any], *, what: str) -> None:
        if not isinstance(schema, dict):
            raise SchemaError(f"{what} must be a JSON Schema as a dict, not {type(schema).__name__}")
        try:
            # Offline, so that a `$ref` in someone else's schema cannot make a worker fetch an address.
            self._validator = jsonschema_rs.validator_for(
                schema, offline=True, validate_formats=True, mask=MASK if has_secrets(schema) else None
            )
        except (ValueError, TypeError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(f"{what} is not a usable JSON Schema: {str(error).splitlines()[0]}") from error

    def problem(self, value: Any) -> str | None:
        if self._validator.is_valid(value):
            return None
        scrub = running_scrubber.get()  # before the cut, or half a secret would not be recognised
        return "; ".join(
            f"{'.'.join(map(str, error.instance_path))}: {abridged(scrub(error.message), 300)}".removeprefix(": ")
            for error in islice(self._validator.iter_errors(value), _PROBLEMS_SHOWN)
        )
