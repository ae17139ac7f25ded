"""A streamed response, put back together."""

import msgspec
from msgspec import Struct

from interlock.models.formats.responses import COMMENTARY
from interlock.models.prompt import Json


class _Event(Struct):
    type: str = ""
    item: Json = {}
    response: Json = {}


class ResponseAssembly:
    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []
        self._in_commentary = False

    def add(self, event: Json) -> str:
        if event.get("type") == "response.output_text.delta":
            return "" if self._in_commentary else msgspec.convert(event.get("delta") or "", str)
        read = msgspec.convert(event, _Event)
        if read.type == "response.output_item.added":
            self._in_commentary = read.item.get("phase") == COMMENTARY
        elif read.type == "response.output_item.done":  # only now is an item's encrypted content whole
            self._items.append(read.item)
        elif read.type in ("response.completed", "response.incomplete"):
            self._response = {"status": read.type.removeprefix("response.")} | read.response
        return ""

    def body(self) -> Json:
        """Some servers leave the output out of the last event, and others send it nowhere else."""
        last = self._response.get("output") or []
        return self._response | {"output": last if len(last) > len(self._items) else self._items}
