"""One model call, before it has an API's format."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from interlock.schemas.messages import Message, ToolSpec

Json = dict[str, Any]


class Prompt(Struct, frozen=True, kw_only=True):
    """`options` are fields of the request. In what a format is given, no message is a system's: all are in `system`."""

    options: Json
    system: str = ""
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    output_schema: Json | None = None
    stream: bool = False
