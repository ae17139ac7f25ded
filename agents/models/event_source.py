"""Reading server-sent events, as many at a time as have arrived."""

import re

_LINE_END = re.compile(rb"\r\n?")
_NO_PART_AFTER = {b"": b"\xef\xbb\xbf", b"\r": b"\n"}  # a byte order mark at the start; half a line end
_EMPTY_EVENTS = (b"ping", b"keepalive")


class EventSource:
    __slots__ = ("_last_byte", "_unfinished")

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._last_byte = b""

    def take(self, received: bytes) -> list[bytes]:
        """The data of each event that this completes."""
        data = received.removeprefix(_NO_PART_AFTER.get(self._last_byte, b""))
        self._last_byte, unfinished = received[-1:], self._unfinished
        data = _LINE_END.sub(b"\n", data) if b"\r" in data else data
        if b"\n\n" in data or (data.startswith(b"\n") and unfinished and unfinished[-1].endswith(b"\n")):
            *events, rest = b"".join((*unfinished, data)).split(b"\n\n")
            self._unfinished = [rest]
            return [found for event in events if (found := _data_of(event))]
        if data:
            unfinished.append(data)
        return []


def _data_of(event: bytes) -> bytes:
    if event.startswith(b"data:") and b"\n" not in event:
        return event[5:].strip()
    fields = [line.partition(b":") for line in event.split(b"\n")]
    if any(name == b"event" and value.strip() in _EMPTY_EVENTS for name, _, value in fields):
        return b""
    return b"\n".join(value for name, _, value in fields if name == b"data").strip()
