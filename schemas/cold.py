"""Where a cold store may be."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from interlock.schemas.text import unquoted

_SCHEMES = ("s3", "gs", "az")


def store_address(setting: str, given: object) -> str:
    """A URL as obstore takes it, or a folder's whole path."""
    if not isinstance(given, str | os.PathLike) or not (text := unquoted(os.fspath(given))):
        raise ValueError(f"{setting} must be a folder, or an s3://, gs:// or az:// URL, not {given!r:.80}")
    if "://" not in text:
        return str(Path(text).expanduser().absolute())
    url = urlsplit(text)
    if url.scheme not in _SCHEMES or not url.hostname:
        raise ValueError(
            f"{setting} must be a folder's path, or s3://, gs:// or az:// and a bucket, not {url.scheme}://"
        )
    if "@" in url.netloc or url.query or url.fragment:  # Redis and the logs get the address
        raise ValueError(f"{setting} names only a bucket and a path; credentials and options come from the environment")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def is_folder(address: str) -> bool:
    return "://" not in address
