"""Finding and masking the arguments that a tool's schema marks as secret."""

import copy
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec

from interlock.agents.pydantic_types import WriteOnly
from interlock.schemas.codec import dumps
from interlock.schemas.text import MASK

Secret = Annotated[str, msgspec.Meta(extra_json_schema={"writeOnly": True}), WriteOnly()]
"""Text that reaches the tool and is masked wherever it is shown. In a JSON Schema, `"writeOnly": true`."""

Path = tuple[str | int, ...]

# Scrubbing anything shorter would garble ordinary text, and show by that what was scrubbed.
_SHORTEST_SCRUBBED = 3


def has_secrets(schema: object) -> bool:
    if isinstance(schema, dict):
        return schema.get("writeOnly") is True or any(map(has_secrets, schema.values()))
    return isinstance(schema, list) and any(map(has_secrets, schema))


def without_secret_defaults(schema: Any) -> Any:
    """The schema as a model may see it."""
    if not has_secrets(schema):
        return schema
    if isinstance(schema, list):
        return [without_secret_defaults(each) for each in schema]
    return {
        # Under these keywords the keys are names, and a parameter may be named `default`.
        keyword: {name: without_secret_defaults(each) for name, each in inner.items()}
        if keyword in ("properties", "$defs")
        else without_secret_defaults(inner)
        for keyword, inner in schema.items()
        if keyword != "default"
    }


def find_secrets(schema: dict[str, Any], arguments: object) -> dict[Path, Any]:
    return dict(_walk(schema, schema, arguments, (), frozenset()))


def replaced(arguments: Any, values: dict[Path, Any]) -> Any:
    if () in values:
        return values[()]
    arguments = copy.deepcopy(arguments)
    # Deepest first, so that a secret inside a secret is still there to be replaced.
    for path in sorted(values, key=len, reverse=True):
        container = arguments
        for step in path[:-1]:
            container = container[step]
        container[path[-1]] = values[path]
    return arguments


def scrub(value: Any, secrets: Iterable[Any]) -> Any:
    """JSON with each known secret masked wherever it occurs in text, also in its JSON-escaped spelling."""
    spellings = {
        spelling
        for text in _texts(list(secrets))
        if len(text) >= _SHORTEST_SCRUBBED
        for spelling in (text, dumps(text)[1:-1], repr(text)[1:-1])
    }
    return _scrubbed(value, sorted(spellings, key=len, reverse=True)) if spellings else value


def _scrubbed(value: Any, spellings: list[str]) -> Any:
    if isinstance(value, dict):
        return {_scrubbed(key, spellings): _scrubbed(item, spellings) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item, spellings) for item in value]
    if isinstance(value, str):
        for spelling in spellings:
            value = value.replace(spelling, MASK)
    return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _walk(
    root: dict[str, Any], schema: Any, value: Any, path: Path, seen: frozenset[str]
) -> Iterator[tuple[Path, Any]]:
    if not isinstance(schema, dict) or value is None:
        return
    if schema.get("writeOnly") is True:
        yield path, value
        return
    if isinstance(ref := schema.get("$ref"), str) and ref not in seen:
        yield from _walk(root, _resolve(root, ref), value, path, seen | {ref})
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _walk(root, branch, value, path, seen)
    if isinstance(value, dict):
        for key, item in value.items():
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            yield from _walk(root, inner, item, (*path, key), frozenset())
    elif isinstance(value, list):
        leading = schema.get("prefixItems", ())
        for index, item in enumerate(value):
            inner = leading[index] if index < len(leading) else schema.get("items")
            yield from _walk(root, inner, item, (*path, index), frozenset())


def _resolve(root: dict[str, Any], ref: str) -> Any:
    found: Any = root
    for step in ref.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return found
