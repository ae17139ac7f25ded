"""Images and PDFs in a conversation."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from interlock.schemas.codec import Attached, as_json, dumps
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.limits import MAX_FILE_BYTES, MAX_FILES, MAX_FILES_BYTES, MAX_NAME_LENGTH, check_size
from interlock.schemas.text import storable

# How each type begins. A PDF's header may be anywhere in its first kilobyte.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "application/pdf": re.compile(rb".{0,1024}?%PDF-\d", re.DOTALL),
}
_ALIASES = {"image/jpg": "image/jpeg", "image/pjpeg": "image/jpeg", "application/x-pdf": "application/pdf"}
_SUPPORTED = "PNG, JPEG, GIF, WebP or PDF"


class File(Struct, frozen=True, omit_defaults=True):
    """An image or a PDF. A stored message only refers to it: there `data` is empty, and `digest` and `size` are set."""

    data: bytes
    media_type: str
    name: str | None = None
    digest: str = ""
    size: int = 0

    def __repr__(self) -> str:
        return f"<File {described(self)}>"


class UnusableFile(InterlockError, ValueError):
    code = ErrorCode.BAD_REQUEST


def described(file: File) -> str:
    name = f"{dumps(file.name)}, " if file.name else ""
    return f"{name}{file.media_type}, {file.size or len(file.data):,} bytes"


def with_notes(text: str, notes: Iterable[str]) -> str:
    """Tells the model of what it does not get."""
    return "\n".join(filter(None, (text, *(f"[{note}]" for note in notes))))


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def media_type_of(data: bytes, what: str = "the file") -> str:
    """What the bytes are, whatever anyone says."""
    for media_type, signature in _SIGNATURES.items():
        if signature.match(data):
            return media_type
    raise UnusableFile(f"{what} is not a {_SUPPORTED}: its bytes are those of none of them")


def supported_type(media_type: object, what: str = "the file") -> str:
    spelled = str.lower(media_type).partition(";")[0].strip() if isinstance(media_type, str) else ""
    if (spelled := _ALIASES.get(spelled, spelled)) not in _SIGNATURES:
        raise UnusableFile(f"{what} has the media type {media_type!r:.80}; it must be that of a {_SUPPORTED}")
    return spelled


def checked_files(files: Sequence[File], known: Collection[File] = ()) -> tuple[File, ...]:
    """One message's files, each with the digest of its own bytes. Only one of the `known` may be a mere reference."""
    if not isinstance(files, list | tuple) or not all(isinstance(file, File) for file in files):
        raise TypeError("files takes a list of File(data, media_type)")
    if len(files) > MAX_FILES:
        raise InterlockError(f"there are {len(files)} files; the limit is {MAX_FILES}", code=ErrorCode.TOO_LARGE)
    # By number, since errors are logged and a name has passed no guardrail.
    checked = tuple(f if known and f in known else _checked(f, f"file {n}") for n, f in enumerate(files, 1))
    check_size("the total of the files", sum(file.size for file in checked), MAX_FILES_BYTES)
    return checked


def _checked(file: File, what: str) -> File:
    if not isinstance(file.data, bytes | bytearray | memoryview):
        raise TypeError(f"the data of {what} must be bytes, not {type(file.data).__name__}")
    if not isinstance(file.name, str | None) or len(file.name or "") > MAX_NAME_LENGTH:
        raise UnusableFile(f"the name of {what} must be text of at most {MAX_NAME_LENGTH} characters")
    media_type, data = supported_type(file.media_type, what), bytes(file.data)
    if not data:
        raise UnusableFile(f"{what} is empty" + ("; `client.file` reads a stored file's bytes" if file.digest else ""))
    check_size(what, len(data), MAX_FILE_BYTES)
    if (found := media_type_of(data, what)) != media_type:
        raise UnusableFile(f"{what} is said to be {media_type}, but its bytes are {found}")
    return File(data, media_type, storable(file.name) if file.name else None, digest_of(data), len(data))


def references(files: Iterable[File]) -> tuple[File, ...]:
    return tuple(structs.replace(file, data=b"") for file in files)


def in_payload(files: Sequence[File]) -> dict[str, Any]:
    """A record's part. Its digests are what ties the bytes to the audit chain."""
    return {"files": as_json(references(files))} if files else {}


def by_digest(files: Iterable[File]) -> dict[str, Attached]:
    """What a store has to keep. It is empty for a file that is stored already."""
    return {file.digest: Attached(file.data) for file in sorted(files, key=lambda file: len(file.data))}
