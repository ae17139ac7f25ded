"""What a JSON Schema asks for, and the words for it."""

from typing import Any

from interlock.agents.values.secrets import branches, leads_to_secrets
from interlock.channels.view.text import literal

_NOUNS = {
    "boolean": "yes or no",
    "integer": "a whole number",
    "number": "a number",
    "array": "a JSON list",
    "object": "a JSON object",
    "string": "text",
}
_FORMATS = {
    "date": "a date, as YYYY-MM-DD",
    "date-time": "a date and time with its offset, such as 2030-01-31 14:30+01:00",
    "time": "a time with its offset, such as 14:30+01:00",
    "local-date-time": "a date and time, as YYYY-MM-DD HH:MM",
    "local-time": "a time, as HH:MM",
    "duration": "a length of time, such as PT90M or P2D",
    "decimal": "a number",
    "email": "an e-mail address",
    "uri": "a URL",
    "uuid": "a UUID",
    "ipv4": "an IPv4 address",
    "ipv6": "an IPv6 address",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "of {} or more characters",
    "maxLength": "of at most {} characters",
    "minItems": "with {} or more items",
    "maxItems": "with at most {} items",
    "pattern": "matching {}",
}
_SKETCHED_LEVELS = 3


class Shape:
    """A schema with its references followed, and null set apart from what else it allows."""

    def __init__(self, schema: object, root: dict[str, Any] | None = None) -> None:
        self.schema: dict[str, Any] = schema if isinstance(schema, dict) else {}
        self.root = self.schema if root is None else root
        self._branches = list(branches(self.root, [self.schema], set()))
        self._kinds = [
            each
            for each in self._branches
            if each.keys() & {"type", "enum", "const", "properties"} and each.get("type") != "null"
        ]
        types = {name for each in self._branches for name in _types(each)}
        self.nullable, self.types = "null" in types, types - {"null"}

    def get(self, keyword: str, otherwise: Any = None) -> Any:
        return next((each[keyword] for each in self._branches if keyword in each), otherwise)

    def inner(self, schema: object) -> "Shape":
        return Shape(schema, self.root)

    @property
    def secret(self) -> bool:
        return any(each.get("writeOnly") is True for each in self._branches)

    @property
    def holds_secret(self) -> bool:
        return leads_to_secrets(self.root, self.schema, set())

    @property
    def names(self) -> list[str]:
        """The texts that it lists, whatever else it allows."""
        return [value for each in self._kinds for value in _values(each) if isinstance(value, str)]

    @property
    def values(self) -> list[Any]:
        """All that it allows, if they can be listed."""
        listed = [_values(each) for each in self._kinds]
        return [value for values in listed for value in values] if all(listed) else []

    @property
    def flat(self) -> bool:
        return bool(self._kinds) and self.types.isdisjoint(("array", "object")) and not self.parts

    @property
    def parts(self) -> dict[str | int, "Shape"]:
        """A record's properties, or a tuple's places."""
        listed = self._only("properties") or dict(enumerate(self._only("prefixItems") or ()))
        return {key: self.inner(schema) for key, schema in listed.items()}

    @property
    def item(self) -> "Shape | None":
        """Of a list."""
        return self.inner(schema) if (schema := self._only("items")) and not self.parts else None

    @property
    def entry(self) -> "Shape | None":
        """Of a dict."""
        return self.inner(schema) if (schema := self._only("additionalProperties")) and not self.parts else None

    def _only(self, keyword: str) -> Any:
        return self._kinds[0].get(keyword) if len(self._kinds) == 1 else None

    @property
    def noun(self) -> str:
        if self.values:
            return "yes or no" if self.types == {"boolean"} else f"one of {', '.join(map(label_of, self.values))}"
        nouns = _NOUNS | {"string": _FORMATS.get(self.get("format"), "text")}
        found = [*self.names, *(noun for name, noun in nouns.items() if name in self.types)]
        return " or ".join(found) or "text or JSON"

    @property
    def bounds(self) -> str:
        return " and ".join(words.format(self.get(key)) for key, words in _BOUNDS.items() if self.get(key) is not None)

    @property
    def words(self) -> str:
        """What to type."""
        if self.item and self.item.flat:
            return _joined(f"a list, one on each line, each {self.item.words}", self.bounds)
        if self.entry and self.entry.flat:
            return f"one name = value on each line, each value {self.entry.words}"
        sketch = self._sketch(_SKETCHED_LEVELS)
        return f"JSON like {sketch}" if sketch.startswith(("{", "[")) else sketch

    def _sketch(self, levels: int) -> str:
        if not levels or self.flat:
            return _joined(self.noun, self.bounds)
        if len(self._kinds) > 1:
            return " or ".join(self.inner(_alone(each))._sketch(levels - 1) for each in self._kinds)
        inside = {key: part._sketch(levels - 1) for key, part in self.parts.items()}
        if 0 in inside:
            return f"[{', '.join(inside.values())}]"
        if inside:
            optional = dict.fromkeys(inside.keys() - set(self.get("required", ())), " (optional)")
            return (
                "{" + ", ".join(f"{literal(key)}: {text}{optional.get(key, '')}" for key, text in inside.items()) + "}"
            )
        if self.item:
            return _joined(f"[{self.item._sketch(levels - 1)}, …]", self.bounds)
        return f'{{"name": {self.entry._sketch(levels - 1)}, …}}' if self.entry else self.noun


def label_of(value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return "None" if value is None else value if isinstance(value, str) and value else literal(value)


def _joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def _alone(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}


def _types(schema: dict[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _values(schema: dict[str, Any]) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", (True, False) if set(_types(schema)) - {"null"} == {"boolean"} else ()))
