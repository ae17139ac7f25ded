"""Secret arguments never leave the caller. A keyed digest stands for each, so an approval is for that very value."""

import hmac
from collections.abc import Collection, Iterator
from typing import Any

from interlock.agents.values.secrets import Path, find_secrets, replaced
from interlock.schemas.codec import canonical


class Hidden:
    """`known` are values that are secret though the schema does not say so."""

    def __init__(self, schema: dict[str, Any], arguments: dict[str, Any], token: str, known: Collection[Any]) -> None:
        self._schema = schema
        self._found = dict(_places_of(known, arguments, ())) | find_secrets(schema, arguments)
        # Redis has only a plain hash of the token, so nothing that is stored lets a secret be guessed.
        key = hmac.digest(b"secret arguments", token.encode(), "sha256")
        marks = {
            path: f"[secret {hmac.digest(key, canonical(value), 'sha256')[:16].hex()}]"
            for path, value in self._found.items()
        }
        self._by_mark = {mark: self._found[path] for path, mark in marks.items()}
        self.values = list(self._found.values())
        self.shown: dict[str, Any] = replaced(arguments, marks)

    def restored(self, edited: dict[str, Any]) -> dict[str, Any]:
        """Raises `ValueError` if an edit has moved a secret to where it would not be one."""
        marks = dict(_places_of(self._by_mark, edited, ()))
        if marks.keys() - self._found.keys() - find_secrets(self._schema, edited).keys():
            raise ValueError("it moves a secret into an argument that is not secret")
        return dict(replaced(edited, {path: self._by_mark[mark] for path, mark in marks.items()}))


def _places_of(texts: Collection[Any], value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places_of(texts, item, (*path, step))
    elif isinstance(value, str) and value in texts:
        yield path, value
