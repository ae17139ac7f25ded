"""What the inbox stores when somebody signs in: their session, and what must outlast the trip."""

import hashlib
import hmac
import secrets

from msgspec import structs

from interlock.broker.stores.connection import Connection
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.client.tokens import save_token
from interlock.schemas.tokens import Token


def now(connection: Connection) -> float:
    """By the clock that times decisions."""
    return connection.runner.now(DIRECTORY) / 1000


def session_secret(link: str | None = None, browser: str = "") -> str:
    """Random; or the same each time for one link in one browser."""
    digits = hmac.digest(link.encode(), browser.encode(), hashlib.sha512).hex() if link else secrets.token_hex(40)
    return f"ilk_{digits[:16]}_{digits[16:80]}"


async def open_session(connection: Connection, session: Token, secret: str) -> None:
    await save_token(connection, structs.replace(session, id=secret.split("_")[1]), secret)


async def keep(connection: Connection, name: str, value: str, seconds: float) -> bool:
    """False if another value is kept under that name."""
    entry = {"name": name, "value": value, "lasts": round(seconds * 1000)}
    return await _kept(connection, entry) == value


async def kept(connection: Connection, name: str) -> str | None:
    return await _kept(connection, {"name": name})


async def _kept(connection: Connection, entry: dict[str, object]) -> str | None:
    found: bytes | int = await connection.runner.call("keep_for_sign_in", DIRECTORY, entry)
    return found.decode() if isinstance(found, bytes) else None
