"""An ordinary Dramatiq message as text, which is all that the scripts carry. An encoder may give any bytes."""

import base64
from contextlib import suppress

_MARK = b"interlock+base64:"


def to_body(encoded: bytes) -> str:
    if not encoded.startswith(_MARK):
        with suppress(UnicodeDecodeError):
            return encoded.decode()
    return (_MARK + base64.b64encode(encoded)).decode()


def from_body(body: bytes) -> bytes:
    return base64.b64decode(body.removeprefix(_MARK), validate=True) if body.startswith(_MARK) else body
