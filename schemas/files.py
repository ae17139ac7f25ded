"""Images and PDFs in a conversation."""

from msgspec import Struct


class File(Struct, frozen=True, omit_defaults=True):
    """An image or a PDF. A stored message only refers to it: there `data` is empty, and `digest` and `size` are set."""

    data: bytes
    media_type: str
    name: str | None = None
    digest: str = ""
    size: int = 0
