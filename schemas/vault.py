"""Encryption of credentials under `INTERLOCK_SECRET_KEY`. A sealed value is `<key's name>:<Fernet token>`."""

import base64
import hashlib
import hmac
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from interlock.schemas.codec import canonical, encode
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.keyring import key_name, keys_from_environment, named
from interlock.schemas.text import unquoted

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

MIN_KEY_LENGTH = 16
SET_A_SECRET_KEY = "set INTERLOCK_SECRET_KEY to the output of `openssl rand -hex 32`, the same on workers and clients"
_PLAIN = "plain:"


class MissingKeyError(ConfigurationError):
    """`name` is empty for a value of format 1, which does not say which key it needs."""

    def __init__(self, name: str) -> None:
        super().__init__(
            "a secret was encrypted under another INTERLOCK_SECRET_KEY; add that key to INTERLOCK_SECRET_KEY_FALLBACKS"
        )
        self.name = name


class Vault:
    def __init__(self, key: str | None, fallbacks: Sequence[str] = ()) -> None:
        # A key that was long enough with its quotes stays so.
        if key and all(len(each) < MIN_KEY_LENGTH for each in (key, *fallbacks) if key in (each, unquoted(each))):
            raise ConfigurationError(
                f"INTERLOCK_SECRET_KEY must be at least {MIN_KEY_LENGTH} random characters, without quotes"
            )
        self.name = key_name(key) if key else ""
        self._key = (key or "").encode()
        self._fernets = {name: _fernet(each) for name, each in named([key, *fallbacks]).items()}

    @classmethod
    def for_url(cls, url: str) -> "Vault":
        """An in-memory Redis ends with its process, so a key that does the same will do."""
        key, fallbacks = keys_from_environment("INTERLOCK_SECRET_KEY")
        return cls(key or (_PROCESS_KEY if url.startswith("memory://") else None), fallbacks)

    @property
    def keyed(self) -> bool:
        return bool(self.name)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the keys that it can open with."""
        return tuple(self._fernets)

    def seal(self, value: object) -> str:
        if not self.keyed:
            raise ConfigurationError("credentials need INTERLOCK_SECRET_KEY, the same on workers and clients")
        return f"{self.name}:{self._fernets[self.name].encrypt(encode(value)).decode()}"

    def digest(self, value: object) -> str:
        """One from which a secret cannot be guessed."""
        return hmac.digest(self._key, b"digest " + canonical(value), "sha256").hex()

    def keep(self, value: object) -> str:
        """For text that is unchecked but no secret, in a run's head: encrypted if there is a key."""
        return self.seal(value) if self.keyed else _PLAIN + encode(value).decode()

    def open(self, sealed: str) -> Any:
        if sealed.startswith(_PLAIN):
            return msgspec.json.decode(sealed.removeprefix(_PLAIN))
        from cryptography.fernet import InvalidToken

        name, _, token = sealed.rpartition(":")
        for fernet in (fernet for each, fernet in self._fernets.items() if name in ("", each)):
            with suppress(InvalidToken):
                return msgspec.json.decode(fernet.decrypt(token))
        raise MissingKeyError(name)

    def missing_key(self, sealed_values: Iterable[str]) -> MissingKeyError | None:
        try:
            for sealed in sealed_values:
                if not sealed.startswith(_PLAIN) and sealed.partition(":")[0] not in self._fernets:
                    self.open(sealed)
        except MissingKeyError as missing:
            return missing
        return None


def _fernet(key: str) -> "Fernet":
    from cryptography.fernet import Fernet  # 7 MB, which a process without a key can do without

    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))


_PROCESS_KEY = os.urandom(32).hex()
