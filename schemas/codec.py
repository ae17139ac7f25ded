"""JSON in and out, and digests over it."""

import hashlib
from typing import Any

import msgspec

encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted").encode
# What decoding raises for bytes that are not what they should be.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Attached(bytes):
    """Goes to a script beside its JSON input, so that neither side has to escape it."""


def dumps(value: object) -> str:
    return encode(value).decode()


def as_json(value: object) -> Any:
    """The value as it would come back from storage."""
    return msgspec.json.decode(encode(value))


def digest(*parts: object) -> str:
    return hashlib.sha256(canonical(parts)).hexdigest()


def fingerprint(*parts: object) -> str:
    """A 128-bit digest, for keys made of text that users choose."""
    return digest(*parts)[:32]


def started_call(tool: str, arguments: object) -> str:
    """How a fork knows a call that its original had started."""
    return fingerprint(tool, arguments)[:16]
