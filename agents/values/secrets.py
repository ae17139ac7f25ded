"""Finding the arguments that a tool's schema marks as secret."""

import copy
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec

from interlock.agents.values.pydantic_types import InSchema

Secret = Annotated[str, msgspec.Meta(extra_json_schema={"writeOnly": True}), InSchema(writeOnly=True)]
"""Text that reaches the tool and is masked wherever it is shown. In a JSON Schema, `"writeOnly": true`."""

Path = tuple[str | int, ...]
Schema = dict[str, Any]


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
    return {path: value for path, value, secret in _walk(schema, [schema], arguments, ()) if secret}


def find_strays(schema: Schema, arguments: object) -> dict[Path, Any]:
    """Values that may be misplaced secrets: under an unknown name, or of the wrong shape where a secret belongs."""
    return {path: value for path, value, secret in _walk(schema, [schema], arguments, ()) if not secret}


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


def _walk(root: Schema, given: list[Any], value: Any, path: Path) -> Iterator[tuple[Path, Any, bool]]:
    """Yields each secret with True, and each stray with False."""
    schemas = list(branches(root, given, set()))
    if not schemas or value is None:
        return
    if any(each.get("writeOnly") is True for each in schemas):
        yield path, value, True
    elif _has_wrong_shape(schemas, value) and leads_to_secrets(root, schemas, set()):
        yield path, value, False
    elif isinstance(value, dict):
        for key, item in value.items():
            if inner := [found for each in schemas for found in _schemas_of_key(each, key)]:
                yield from _walk(root, inner, item, (*path, key))
            elif item is not None and any("properties" in each for each in schemas):
                yield (*path, key), item, False
    elif isinstance(value, list):
        for index, item in enumerate(value):
            inner = [(each.get("prefixItems", [])[index : index + 1] or [each.get("items")])[0] for each in schemas]
            yield from _walk(root, inner, item, (*path, index))


def branches(root: Schema, schemas: Iterable[Any], seen: set[str]) -> Iterator[Schema]:
    for schema in (each for each in schemas if isinstance(each, dict)):
        yield schema
        if isinstance(ref := schema.get("$ref"), str) and ref not in seen:
            seen.add(ref)
            yield from branches(root, [_resolve(root, ref)], seen)
        yield from branches(root, [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())], seen)


def _schemas_of_key(schema: Schema, key: str) -> list[Any]:
    if key in schema.get("properties", {}):
        return [schema["properties"][key]]
    others = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    return [each for each in others if isinstance(each, dict)]


def _has_wrong_shape(schemas: list[Schema], value: Any) -> bool:
    declared = [each["type"] for each in schemas if "type" in each]
    types = {name for each in declared for name in (each if isinstance(each, list) else [each])}
    if isinstance(value, dict | list):
        return bool(types) and ("object" if isinstance(value, dict) else "array") not in types
    return bool(types) and types <= {"object", "array", "null"}


def leads_to_secrets(root: Schema, schema: Any, seen: set[str]) -> bool:
    if isinstance(schema, list):
        return any(leads_to_secrets(root, each, seen) for each in schema)
    if not isinstance(schema, dict):
        return False
    inner = [value for keyword, value in schema.items() if keyword != "$defs"]
    if isinstance(ref := schema.get("$ref"), str) and ref not in seen:
        seen.add(ref)
        inner.append(_resolve(root, ref))
    return schema.get("writeOnly") is True or leads_to_secrets(root, inner, seen)


def _resolve(root: Schema, ref: str) -> Any:
    found: Any = root
    for step in ref.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return found
