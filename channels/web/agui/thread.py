"""A conversation as AG-UI's messages, and the events that bring a client's copy of it up to date."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui import core as ag

from interlock.channels.web.chat.views import OwnEvent, OwnRequest
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.events import DELTA
from interlock.schemas.files import File
from interlock.schemas.journal import Kind
from interlock.schemas.messages import Message

ID_PREFIX = "interlock-"

Events = Iterator[ag.BaseEvent]


class Thread:
    """A message's id is its place. A client keeps the order of the ids that it knows, so those must come first."""

    def __init__(self, thread_id: str, history: Sequence[Message] = ()) -> None:
        self._prefix = f"{ID_PREFIX}{fingerprint(thread_id)[:8]}-"
        self._messages: dict[str, Any] = {}
        self._places = 0
        self._reply = ag.AssistantMessage(id="")
        self._calls: dict[str, str] = {}  # of the latest reply: the model's id, which it may use again, to ours
        self._streamed = ""
        names: dict[str | None, str] = {}
        for message in history:
            if message.role == "user":
                self.add_input(message.content, message.files)
            elif message.role == "assistant":
                self._add_reply(message.content)
                names = {call.id: call.name for call in message.tool_calls}
            # The name in a call that failed may be any text that the model made up.
            elif message.tool_call_id and message.tool_call_id in names and not message.is_error:
                list(self._call(message.tool_call_id, names[message.tool_call_id], {}))
                list(self._result(message.tool_call_id, "success"))

    def snapshot(self) -> ag.MessagesSnapshotEvent:
        said = [each for each in self._messages.values() if each.role != "assistant" or each.content or each.tool_calls]
        return ag.MessagesSnapshotEvent(messages=[each.model_copy() for each in said])

    def tool_call_id(self, call_id: str | None) -> str | None:
        return self._calls.get(call_id or "")

    def add_input(self, text: str, files: Sequence[File]) -> None:
        parts: list[ag.ContentPart] = [ag.TextPart(text=text), *map(_part, files)]
        self._add(ag.UserMessage(id=self._next_id, content=parts if files else text))

    def take(self, event: OwnEvent, *, from_sub_agent: bool) -> Events:
        data, request = event.data, event.request
        if event.kind == DELTA:
            yield from self._write(self._streamed[: data["offset"]] + event.text)
        elif event.kind == Kind.MODEL_REPLY:
            yield from self._write(event.text)
            yield from self._end_text()
            self._add_reply(event.text)
        elif isinstance(request, OwnRequest) and request.call_id and request.tool_name and not from_sub_agent:
            yield from self._call(request.call_id, request.tool_name, request.arguments)
        elif "tool" in data and "call_id" in data:
            yield from self._call(data["call_id"], data["tool"], {})
            if "status" in data:
                yield from self._result(data["call_id"], data["status"])

    def withdraw_text(self) -> Events:
        """The protocol cannot take text back, except by a snapshot that lacks it."""
        if self._streamed:
            yield from self._end_text()
            yield self.snapshot()

    @property
    def _next_id(self) -> str:
        return f"{self._prefix}{self._places}"

    def _add(self, message: ag.UserMessage | ag.AssistantMessage) -> None:
        self._messages[message.id] = message
        self._places += 1

    def _add_reply(self, text: str) -> None:
        self._reply, self._calls = ag.AssistantMessage(id=self._next_id, content=text or None), {}
        self._add(self._reply)

    def _write(self, whole: str) -> Events:
        if not whole.startswith(self._streamed):  # the model was called again, or a guardrail changed its words
            yield from self.withdraw_text()
        if whole and not self._streamed:
            yield ag.TextMessageStartEvent(message_id=self._next_id, role="assistant")
        if more := whole[len(self._streamed) :]:
            yield ag.TextMessageContentEvent(message_id=self._next_id, delta=more)
        self._streamed = whole

    def _end_text(self) -> Events:
        if self._streamed:
            yield ag.TextMessageEndEvent(message_id=self._next_id)
        self._streamed = ""

    def _call(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Events:
        made = self._reply.tool_calls or []
        own_id = self._calls.get(call_id, f"{self._reply.id}-{fingerprint(call_id)[:8]}")
        call = ag.ToolCall(id=own_id, function=ag.FunctionCall(name=tool, arguments=dumps(arguments)))
        if call_id in self._calls:
            if arguments:  # an edit has opened another request
                self._reply.tool_calls = [call if each.id == own_id else each for each in made]
            return
        self._calls[call_id], self._reply.tool_calls = own_id, [*made, call]
        yield ag.ToolCallStartEvent(tool_call_id=own_id, tool_call_name=tool, parent_message_id=self._reply.id)
        yield ag.ToolCallArgsEvent(tool_call_id=own_id, delta=call.function.arguments)
        yield ag.ToolCallEndEvent(tool_call_id=own_id)

    def _result(self, call_id: str, status: str) -> Events:
        own_id = self._calls[call_id]
        result = ag.ToolMessage(id=f"{own_id}-result", tool_call_id=own_id, content=dumps({"status": status}))
        self._messages[result.id] = result
        yield ag.ToolCallResultEvent(message_id=result.id, tool_call_id=own_id, content=result.content, role="tool")


def _part(file: File) -> ag.ImagePart | ag.DocumentPart:
    source = ag.DataSource(value=b64encode(file.data).decode(), mime_type=file.media_type)
    return ag.ImagePart(source=source) if file.media_type.startswith("image/") else ag.DocumentPart(source=source)
