"""The tools that one server takes, in the form that it takes them."""

import logging
import re
from collections.abc import Sequence

from interlock.models.quirks import schemas
from interlock.models.quirks.failures import any_of
from interlock.schemas.codec import digest
from interlock.schemas.messages import ToolSpec

log = logging.getLogger("interlock.models")

ABOUT_A_SCHEMA = any_of(
    r"\btools\W{1,2}\d+.{0,80}(schema|parameters)", "invalid schema for function", "schema conversion failed"
)
_BY_PLACE = re.compile(r"(?:function_declarations|\btools)\W{1,2}(\d+)(?!\]?\.function_declarations)")
_BY_NAME = re.compile(r"for function '([\w-]+)'")
_TOO_MANY = re.compile(r"\btools\b.{0,80}?maximum (?:length|number of items is|of) (\d+)|maximum tools limit\D+(\d+)")
_MOST_REMEMBERED = 4096


class Toolset:
    def __init__(self, model: str) -> None:
        self._model = model
        self._most: int | None = None
        self._refused: set[str] = set()
        # By the identity of a tool, which is kept so that no other gets it.
        self._adapted: dict[tuple[int, bool], tuple[ToolSpec, ToolSpec | None]] = {}

    def adapted(self, tools: Sequence[ToolSpec], *, plain: bool) -> list[ToolSpec]:
        if len(self._adapted) > _MOST_REMEMBERED:
            self._adapted.clear()
        for tool in tools:
            if (id(tool), plain) not in self._adapted:
                self._adapted[id(tool), plain] = tool, self._adapt(tool, plain)
        return [each for tool in tools if (each := self._adapted[id(tool), plain][1])][: self._most]

    def leave_out_named(self, sent: Sequence[ToolSpec], complaint: str) -> bool:
        """False if the server's complaint names no tool."""
        places, names = _BY_PLACE.findall(complaint), _BY_NAME.findall(complaint)
        named = [tool for place, tool in enumerate(sent) if str(place) in places or tool.name in names]
        for tool in named:
            self._refused.add(digest(tool.name, tool.parameters))
            self._warn(tool.name, f"its schema is refused: {complaint:.300}")
        self._adapted.clear()
        return bool(named)

    def leave_out_excess(self, sent: Sequence[ToolSpec], complaint: str) -> bool:
        """False if the complaint is not that there are too many."""
        found = None if "description" in complaint else _TOO_MANY.search(complaint)
        if found is None or not 0 < (most := int(found[1] or found[2])) < len(sent):
            return False
        self._most = most
        self._warn(", ".join(tool.name for tool in sent[most:]), f"it takes only {most} tools")
        return True

    def _adapt(self, tool: ToolSpec, plain: bool) -> ToolSpec | None:
        try:
            schema = schemas.portable(tool.parameters)
            schema = schemas.plain(schema) if plain else schema
        except (AttributeError, TypeError, RecursionError) as error:
            self._warn(tool.name, f"its schema is malformed: {error}")
            return None
        is_refused = self._refused and digest(tool.name, schema) in self._refused
        return None if is_refused else ToolSpec(tool.name, tool.description, schema)

    def _warn(self, names: str, why: str) -> None:
        log.warning("the model %s is not offered %s, since %s", self._model, names, why)
