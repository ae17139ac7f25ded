"""A streamed chat completion, put back together."""

from io import StringIO
from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.formats.arguments import arguments_text, is_closed
from interlock.models.formats.chat import OPAQUE_CALL_FIELDS, OPAQUE_MESSAGE_FIELDS, Function, Reply, pick
from interlock.models.quirks.endings import standing_reason


class _Choice(Struct):
    delta: dict[str, Any] | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class _Call(Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = []
    opaque: dict[str, Any] = {}

    def is_followed_by(self, call_id: str | None, name: str | None, arguments: str) -> bool:
        """Whether a fragment opens another call. Some servers give all calls one index or none, and no ids."""
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id):
            return True
        last = next(filter(None, map(str.rstrip, reversed(self.pieces))), "") if arguments.strip() else ""
        return last.endswith("}") and is_closed("".join(self.pieces))


class CompletionAssembly:
    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}
        self._finish_reason: str | None = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._opaque: dict[str, Any] = {}
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}

    def add(self, event: dict[str, Any]) -> str:
        self._fields |= {name: event[name] for name in ("model", "service_tier", "usage") if event.get(name)}
        if not (choices := msgspec.convert(event, _Chunk).choices):
            return ""
        delta = choices[0].delta or {}
        wrote = bool(delta.get("content") or delta.get("tool_calls"))
        self._finish_reason = standing_reason(self._finish_reason, choices[0].finish_reason, wrote=wrote)
        if len(delta) == 1 and isinstance(text := delta.get("content"), str):
            self._text.append(text)
            return text
        for fragment in msgspec.convert(delta.get("tool_calls") or [], list[dict[str, Any]]):
            self._add_to_call(fragment)
        for name, value in pick(delta, OPAQUE_MESSAGE_FIELDS).items():
            self._add_opaque(name, value)
        said = msgspec.convert(pick(delta, ("content", "refusal")), Reply)
        self._refusal.append(said.refusal or "")
        self._text.append(said.text)
        return self._text[-1]

    def body(self) -> dict[str, Any]:
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": "".join(call.pieces)}} | call.opaque
            for call in self._calls
            if call.id or call.name or any(call.pieces)
        ]
        opaque = msgspec.to_builtins(self._opaque, enc_hook=StringIO.getvalue)
        message = opaque | {"content": "".join(self._text), "refusal": "".join(self._refusal), "tool_calls": calls}
        return self._fields | {"choices": [{"message": message, "finish_reason": self._finish_reason}]}

    def _add_to_call(self, fields: dict[str, Any]) -> None:
        fragment = msgspec.convert(fields, _Fragment)
        function = fragment.function or Function()
        arguments = arguments_text(function.arguments)
        call = self._open.get(fragment.index)
        if call is None or call.is_followed_by(fragment.id, function.name, arguments):
            call = _Call()
            self._calls.append(call)
        self._open[fragment.index] = self._open[None] = call
        call.id = call.id or fragment.id or ""
        call.name = call.name or function.name or ""
        call.pieces.append(arguments)
        call.opaque |= pick(fields, OPAQUE_CALL_FIELDS)

    def _add_opaque(self, name: str, value: Any) -> None:
        if name in ("reasoning", "reasoning_content") and isinstance(value, str):
            _extend(self._opaque, name, value)
        elif name == "reasoning_details":
            for detail in msgspec.convert(value, list[dict[str, Any]]):
                _add_detail(self._opaque.setdefault(name, []), detail)
        else:
            self._opaque[name] = value


def _add_detail(details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """Readable reasoning comes in pieces and then its signature, which holds only for the whole."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
    last = details[-1] if details else {}
    if field and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        _extend(last, field, detail.get(field))
        last |= {name: value for name, value in detail.items() if value and name != field}
    else:
        details.append(detail)


def _extend(fields: dict[str, Any], name: str, piece: object) -> None:
    """Adding to a string would copy all of it for each piece."""
    if not isinstance(so_far := fields.get(name), StringIO):
        fields[name] = StringIO()
        fields[name].write(str(so_far or ""))
    fields[name].write(str(piece or ""))
