"""Encryption of credentials under `INTERLOCK_SECRET_KEY`."""

import base64
import hashlib
import os
from typing import Any

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from interlock.schemas.codec import encode
from interlock.schemas.errors import ConfigurationError

MIN_KEY_LENGTH = 16
_PLAIN = "plain:"


class Vault:
    def __init__(self, key: str | None) -> None:
        if key and len(key) < MIN_KEY_LENGTH:
            raise ConfigurationError(f"INTERLOCK_SECRET_KEY must be at least {MIN_KEY_LENGTH} random characters")
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) if key else None

    @classmethod
    def for_url(cls, url: str) -> "Vault":
        """An in-memory Redis ends with its process, so a key that does the same will do."""
        key = os.environ.get("INTERLOCK_SECRET_KEY", "").strip()
        return cls(key or (_PROCESS_KEY if url.startswith("memory://") else None))

    @property
    def keyed(self) -> bool:
        return self._fernet is not None

    def seal(self, value: object) -> str:
        return self._keyed().encrypt(encode(value)).decode()

    def keep(self, value: object) -> str:
        """For a run's head, which is no stream and is cleared when the run ends: encrypted if there is a key."""
        return self.seal(value) if self.keyed else _PLAIN + encode(value).decode()

    def open(self, sealed: str) -> Any:
        if sealed.startswith(_PLAIN):
            return msgspec.json.decode(sealed.removeprefix(_PLAIN))
        try:
            return msgspec.json.decode(self._keyed().decrypt(sealed))
        except InvalidToken:
            raise ConfigurationError("a credential was encrypted under another INTERLOCK_SECRET_KEY") from None

    def _keyed(self) -> Fernet:
        if self._fernet is None:
            raise ConfigurationError("credentials need INTERLOCK_SECRET_KEY, the same on workers and clients")
        return self._fernet


_PROCESS_KEY = os.urandom(32).hex()
