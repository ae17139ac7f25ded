"""YAML as people write it: each value knows its line, and only `true`, `false`, `null` and numbers are not text."""

import difflib
import re
from collections.abc import Collection
from typing import Any

from interlock.agents.checks import import_extra
from interlock.schemas.errors import RulesError
from interlock.schemas.exact import read_exactly

_MOST_VALUES = 100_000  # with each alias written out
_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?")
_QUOTE_IT = "put a value in quotes or after `>-` if it starts with a quote, ! or [, or holds `: `"


class Value:
    def __init__(self, node: Any, source: "_Source") -> None:
        self._node = node
        self._source = source
        self.line: int = node.start_mark.line + 1
        source.values += 1
        if source.values > _MOST_VALUES:
            raise self.error(f"with its aliases the file has over {_MOST_VALUES:,} values")
        # YAML would take it for a tag, and drop a condition's negation without a word.
        if re.match(r"(&\S+\s+)?!", source.text[node.start_mark.index : node.start_mark.index + 200]):
            raise self.error("a value that starts with ! must be in quotes")

    @property
    def is_list(self) -> bool:
        return bool(self._node.id == "sequence")

    @property
    def is_blank(self) -> bool:
        return bool(self._node.value == "")

    @property
    def _scalar(self) -> str:
        """JSON escapes an emoji as two halves, which the library leaves apart."""
        return str(self._node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def error(self, problem: str) -> RulesError:
        return RulesError(f"line {self.line}: {problem}")

    def text(self, what: str) -> str:
        if self._node.id != "scalar" or not self._node.value.strip():
            raise self.error(f"{what} must be text; {_QUOTE_IT}")
        return self._scalar.strip()

    def flag(self, what: str) -> bool:
        typed = self.text(what).lower()
        if typed not in ("true", "yes", "on", "false", "no", "off"):
            raise self.error(f"{what} must be true or false, not {typed!r:.80}")
        return typed in ("true", "yes", "on")

    def items(self, what: str) -> list["Value"]:
        if not self.is_list:
            raise self.error(f"{what} must be a list")
        return [Value(node, self._source) for node in self._node.value]

    def fields(self, what: str, known: Collection[str] | None = None) -> dict[str, "Value"]:
        """The `known` keys may be in any letter case, and with hyphens."""
        if self._node.id != "mapping":
            raise self.error(f"{what} must have keys" + (f": {', '.join(known)}" if known else ""))
        found = {}
        for key, node in ((Value(key, self._source), node) for key, node in self._node.value):
            name = key.text("a key") if known is None else key.text("a key").lower().replace("-", "_")
            if known is not None and name not in known:
                close = difflib.get_close_matches(name, known, 1)
                hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known)}"
                raise key.error(f"{what} has no key {name!r:.80}; {hint}")
            if name in found:
                raise key.error(f"{name!r:.80} is given twice")
            found[name] = Value(node, self._source)
        return found

    def plain(self) -> Any:
        if self._node.id != "scalar":
            if self.is_list:
                return [item.plain() for item in self.items("it")]
            return {name: item.plain() for name, item in self.fields("it").items()}
        text = self._scalar
        is_literal = not self._node.style and _LITERAL.fullmatch(text.lower())
        return read_exactly(text.lower()) if is_literal else text


class _Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self.values = 0


def read_document(text: str) -> Value:
    yaml = import_extra("yaml", extra="rules", needed_by="Reading rules")
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        hint = "indent with spaces" if "'\\t'" in problem else _QUOTE_IT
        if odd := re.search(r"(?m)(^ *|:|^ *-)[^\S \t\n]", text):
            line = text.count("\n", 0, odd.end()) + 1
            raise RulesError(f"line {line}: it has a no-break or other special space; type a plain one") from None
        raise RulesError(f"line {error.problem_mark.line + 1}: this is not YAML ({problem}); {hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise RulesError(f"line {line}: it has a control character, U+{error.character:04X}") from None
    if root is None:
        raise RulesError("line 1: the file is empty; for no rules, write `rules: []`")
    return Value(root, _Source(text))
