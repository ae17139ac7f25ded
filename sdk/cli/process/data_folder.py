"""./.interlock, where `interlock dev` keeps its Redis and the settings that other commands read."""

import os
import secrets
from pathlib import Path

from interlock.schemas.errors import ConfigurationError

REDIS_URL = "redis-url"
NAMESPACE = "namespace"
SECRET_KEY = "secret-key"


class DataFolder:
    def __init__(self) -> None:
        self.path = Path.cwd() / ".interlock"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, exist_ok=True)
            self.path.chmod(0o700)
            (self.path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ConfigurationError(
                f"cannot keep data in {self.path} ({error.strerror}); start from a folder that you can write to"
            ) from None

    def read(self, setting: str) -> str | None:
        try:
            return (self.path / setting).read_text(encoding="utf-8-sig").strip() or None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except UnicodeDecodeError:
            raise ConfigurationError(f"{self.path / setting} is not UTF-8 text; save it as that") from None
        except OSError as error:
            raise ConfigurationError(f"cannot read {error.filename} ({error.strerror}); set REDIS_URL") from None

    def write(self, setting: str, value: str) -> None:
        draft = self.path / f"{setting}.new"
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8") as file:
            file.write(f"{value}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / setting)

    def ensure_secret_key(self) -> None:
        if self.read(SECRET_KEY) is None:
            self.write(SECRET_KEY, secrets.token_urlsafe(48))

    def export_secret_key(self) -> None:
        """Puts the folder's key in the environment, unless one is there."""
        if not os.environ.get("INTERLOCK_SECRET_KEY") and (key := self.read(SECRET_KEY)):
            os.environ["INTERLOCK_SECRET_KEY"] = key
