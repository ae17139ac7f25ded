"""JSON Schemas as providers take them. These only guide the model: Interlock validates against the original."""

from collections.abc import Callable
from functools import reduce
from itertools import count
from typing import Any
from urllib.parse import unquote

from interlock.agents.values.drafts import in_current_draft
from interlock.models.prompt import Json
from interlock.schemas.codec import dumps

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_COMBINED = ("allOf", "anyOf", "oneOf")
_LISTED = (*_COMBINED, "prefixItems")
_SINGLE = ("items", "additionalProperties", "not", "contains")
_NOT_AT_THE_ROOT = (*_COMBINED, "not", "enum", "const")
_PLAIN = frozenset({"type", "description", "properties", "required", "items", "enum", "anyOf"})
_STRICT = _PLAIN | {"const", "$defs"}
_NOT_WORTH_SAYING = frozenset(
    {"$id", "$comment", "title", "additionalProperties", "$defs", "definitions", "discriminator"}
)
_MOST_REFERENCES = 1000  # written out, shared definitions can grow exponentially


def portable(schema: Json) -> Json:
    """What all major providers take: one object at the root, the items of every array, and no older draft's forms."""
    schema = _with_items(in_current_draft(schema))
    root = _flattened(schema, schema, ())
    if choice := {name: schema[name] for name in _NOT_AT_THE_ROOT if name in schema}:
        root = _described(root, choice)
    return root | {"type": "object", "properties": root.get("properties", {})}


def plain(schema: Json) -> Json:
    """A portable schema in the few keywords that the strictest take, and with the others in its descriptions."""
    references = count()

    def simplified(node: Json, inside: tuple[str, ...]) -> Json:
        while "$ref" in node or "allOf" in node:
            reference, rest = node.get("$ref"), _without(node, "$ref", "allOf")
            if reference is not None and (reference in inside or next(references) > _MOST_REFERENCES):
                return {"type": "object"}
            inside += (reference,) if reference else ()
            node = reduce(_merged, [_target(schema, reference), *node.get("allOf", ()), rest])
        node = _with_any_of(node)
        if "const" in node:
            node = _without(node, "const") | {"enum": [node["const"]]}
        kept = {name: value for name, value in node.items() if name in _PLAIN}
        if not all(isinstance(value, str) for value in kept.get("enum", ())):
            del kept["enum"]
        kept = _described(kept, _without(node, *kept, *_NOT_WORTH_SAYING))
        kept = _with_children(kept, lambda child: simplified(child, inside))
        if "required" in kept:
            kept["required"] = [name for name in kept["required"] if name in kept.get("properties", ())]
        if len(choices := kept.get("anyOf", ())) == 1:
            return choices[0] | _without(kept, "anyOf")  # type: ignore[no-any-return]
        return kept if choices else {"type": _likely_type(node)} | kept

    return simplified(schema, ())


def strict(schema: Json) -> Json | None:
    """For constrained decoding: every object closed, and every field required. None if it cannot be put so."""

    def closed(node: Json) -> Json:
        if "$ref" in node:
            return {"$ref": node["$ref"]}
        node = _without(node, "oneOf") | ({"anyOf": node["oneOf"]} if "oneOf" in node else {})
        is_open = node.get("type") == "object" and not node.get("properties")
        if is_open or node.keys() & {"prefixItems", "allOf"} or not node.keys() & {"type", "anyOf", "enum", "const"}:
            raise LookupError
        node = _with_children({name: value for name, value in node.items() if name in _STRICT}, closed)
        if "anyOf" not in node:
            node.setdefault("type", _likely_type(node))
        fields = node.get("properties")
        return node | {"required": list(fields), "additionalProperties": False} if fields else node

    root = _with_items(_target(schema, schema.get("$ref")) | _without(schema, "$ref"))
    try:
        return closed(root) if root.get("type") == "object" else None
    except LookupError:
        return None


def _with_items(node: Json) -> Json:
    if "array" in _types(node) and not (isinstance(node.get("items"), dict) and node["items"]):
        node = node | {"items": _either(*node["prefixItems"]) if node.get("prefixItems") else {}}
    return _with_children(node, _with_items)


def _flattened(node: Json, root: Json, inside: tuple[str, ...]) -> Json:
    """One object with the fields of every branch. It requires what all of them do."""
    reference = node.get("$ref")
    parts = [_target(root, reference)] if reference and reference not in inside else []
    inside += (reference,) if reference else ()
    parts = [_flattened(part, root, inside) for part in (*parts, *node.get("allOf", ()))]
    if branches := [_flattened(each, root, inside) for each in (*node.get("anyOf", ()), *node.get("oneOf", ()))]:
        fields: dict[str, dict[str, Json]] = {}
        for branch in branches:
            for name, field in branch.get("properties", {}).items():
                fields.setdefault(name, {})[dumps(field)] = field
        required = [name for name in fields if all(name in each.get("required", ()) for each in branches)]
        parts.append({"properties": {name: _either(*each.values()) for name, each in fields.items()}})
        parts += [{"required": required}] if required else []
    return reduce(_merged, [*parts, _without(node, "$ref", *_NOT_AT_THE_ROOT)])


def _either(*choices: Json) -> Json:
    return choices[0] if len(choices) == 1 else {"anyOf": list(choices)}


def _merged(one: Json, other: Json) -> Json:
    both = one | other
    if "properties" in both:
        both["properties"] = one.get("properties", {}) | other.get("properties", {})
    if "required" in both:
        both["required"] = list(dict.fromkeys([*one.get("required", ()), *other.get("required", ())]))
    return both


def _with_any_of(node: Json) -> Json:
    """With a list of types or a `oneOf` as `anyOf`, and without null among the choices."""
    if isinstance(node.get("type"), list):
        bare = _without(node, "description")
        return _with_any_of(
            _without(node, *bare) | {"anyOf": [_of_type(bare, kind) for kind in dict.fromkeys(node["type"])]}
        )
    choices = [*node.get("anyOf", ()), *node.get("oneOf", ())]
    kept = [choice for choice in choices if choice.get("type") != "null"]
    return _without(node, "anyOf", "oneOf") | ({"anyOf": kept} if kept else {})


def _of_type(node: Json, kind: str) -> Json:
    others = {"array": ("properties", "required"), "object": ("items",)}.get(kind, ("items", "properties", "required"))
    return _without(node, *others) | {"type": kind}


def _types(node: Json) -> list[Any]:
    kind = node.get("type")
    return kind if isinstance(kind, list) else [kind]


def _likely_type(node: Json) -> str:
    if "properties" in node:
        return "object"
    example = next(iter(node.get("enum", ())), node.get("const"))
    return {bool: "boolean", int: "integer", float: "number"}.get(type(example), "string")


def _target(root: Json, reference: str | None) -> Json:
    """What a reference within the schema points at. Any other stands for anything."""
    if not reference or not reference.startswith("#"):
        return {}
    node: Any = root
    for name in unquote(reference).split("/")[1:]:
        name = name.replace("~1", "/").replace("~0", "~")
        named = {str(index): item for index, item in enumerate(node)} if isinstance(node, list) else node
        node = named.get(name, {})
    return node if isinstance(node, dict) else {}


def _with_children(node: Json, change: Callable[[Json], Json]) -> Json:
    def changed(child: object) -> Json:
        return change(child if isinstance(child, dict) else {})  # `true` is a schema too

    node = dict(node)
    for name, value in node.items():
        if name in _BY_NAME:
            node[name] = {key: changed(child) for key, child in value.items()}
        elif name in _LISTED:
            node[name] = [changed(child) for child in value]
        elif name in _SINGLE and isinstance(value, dict):
            node[name] = change(value)
    return node


def _described(node: Json, keywords: Json) -> Json:
    if not keywords:
        return node
    return node | {"description": f"{node.get('description', '')} {dumps(keywords)}".lstrip()}


def _without(node: Json, *names: str) -> Json:
    return {name: value for name, value in node.items() if name not in names}
