"""Bearer tokens, kept in the directory as hashes."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from interlock.broker.stores.connection import Connection, Facet
from interlock.broker.stores.runs import given
from interlock.broker.transport.replicas import Proof
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.schemas.codec import dumps
from interlock.schemas.scope import DEFAULT_TENANT, check_agent_name, check_name, checked_person
from interlock.schemas.tokens import IssuedToken, Right, Token

MAX_LIFETIME = 100 * 365 * 86400
CHAT_LIFETIME = 15 * 60
MAX_CHAT_LIFETIME = 86400

_ID = re.compile(r"[0-9a-f]{16}")
_SECRET = re.compile(rf"ilk_({_ID.pattern})_[0-9a-f]{{64}}")


class _Stored(Struct, frozen=True):
    token: Token
    sha256: str


class AsyncTokens(Facet):
    """A client that is confined to a tenant can use none of these."""

    async def create(
        self,
        person: str,
        *,
        rights: Iterable[str],
        tenant: str = DEFAULT_TENANT,
        only: Iterable[str] | None = None,
        expires_in: float | None = None,
        label: str = "",
    ) -> IssuedToken:
        """`only` names the gateways, agents and policies that it reaches. `expires_in` is in seconds.

        The secret cannot be read again. A `chat` token lasts 15 minutes by default, and a day at most.
        """
        typed = person
        person = checked_person("person", person)
        check_name("person", person)  # it becomes a scope's user, and folding can lengthen a name
        check_name("tenant", tenant)
        if label:
            check_name("label", label)
        if expires_in is not None and not 0 < expires_in <= MAX_LIFETIME:
            raise ValueError(f"a token must expire after more than 0 seconds and within 100 years, not {expires_in!r}")
        granted = _parse_rights(rights)
        if Right.CHAT in granted:
            if person != typed.strip():
                raise ValueError(
                    f"a chat token's person must be in lower case, or two users could become one, not {typed!r:.80}; "
                    "use .lower() where case does not matter, as in an e-mail address, and else .encode().hex()"
                )
            expires_in = expires_in or CHAT_LIFETIME
            if expires_in > MAX_CHAT_LIFETIME:
                raise ValueError(f"a chat token lasts at most {MAX_CHAT_LIFETIME:,} seconds, not {expires_in!r}")
        runner = self._unconfined().runner
        await self._read([])  # sets the clock by Redis's
        now = runner.now(DIRECTORY) / 1000
        token = Token(
            id=secrets.token_hex(8),
            person=person,
            tenant=tenant,
            rights=granted,
            only=_parse_only(only, granted),
            label=label,
            created_at=now,
            expires_at=None if expires_in is None else now + expires_in,
        )
        secret = f"ilk_{token.id}_{secrets.token_hex(32)}"
        await save_token(self._unconfined(), token, secret)
        return IssuedToken(secret, token)

    async def verify(self, secret: str) -> Token | None:
        """None for a secret that is malformed, unknown, revoked or expired."""
        match = _SECRET.fullmatch(secret.strip())
        found = await self._read([match[1]]) if match else []
        return found[0].token if match and found and hmac.compare_digest(found[0].sha256, _hash(match[0])) else None

    async def get(self, token_id: str) -> Token | None:
        """The token with this id, while it is valid. An id is no secret, so this authenticates nobody."""
        found = await self._read([token_id] if _ID.fullmatch(token_id) else [])
        return found[0].token if found else None

    async def revoke(self, token_id: str) -> bool:
        """False if there was no such token. Of simultaneous calls one gets True, so a token can be single-use."""
        token = await self.get(token_id.strip().lower())
        if token is None:
            return False
        connection = self._unconfined()

        async def write() -> tuple[bool, Proof]:
            removed = await connection.runner.call("revoke_token", DIRECTORY, {"id": token.id, "tenant": token.tenant})
            return bool(removed), {"revoked": token.id}

        return await connection.replicas.secure(DIRECTORY, "the revocation", write)

    async def _read(self, ids: Sequence[str] | None, chat_of: str | None = None) -> Sequence[_Stored]:
        found = await self._unconfined().runner.call("read_tokens", DIRECTORY, given(ids=ids, chat_of=chat_of))
        return [msgspec.json.decode(each, type=_Stored) for each in found]

    def _unconfined(self) -> Connection:
        return self._connection().unconfined("cannot manage tokens")

    async def list(self, *, tenant: str | None = None, chat: bool = False) -> list[Token]:
        """The valid tokens, oldest first. Chat tokens are listed apart: with `chat`, and one tenant at a time."""
        stored = await self._read(None, (tenant or DEFAULT_TENANT) if chat else None)
        tokens = (each.token for each in stored if tenant in (None, each.token.tenant))
        return sorted(tokens, key=lambda token: token.created_at)


async def save_token(connection: Connection, token: Token, secret: str) -> None:
    expires = "+inf" if token.expires_at is None else str(round(token.expires_at * 1000))
    saved = {"id": token.id, "stored": dumps(_Stored(token, _hash(secret))), "expires": expires}
    await connection.runner.call("save_token", DIRECTORY, saved | ({"chat_of": token.tenant} if token.is_chat else {}))


def _hash(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _parse_only(only: Iterable[str] | None, rights: tuple[Right, ...]) -> tuple[str, ...] | None:
    if only is None:
        return None
    if isinstance(only, str):
        raise TypeError(f"only must be a list, such as [{only!r}]")
    names = tuple(dict.fromkeys(name.strip() for name in only))
    if not names:
        raise ValueError("only names nothing, so the token could do nothing; leave it out to reach everything")
    if Right.METRICS in rights:
        raise ValueError("the metrics are about every agent, so that right does not go with only")
    for name in names:
        check_agent_name(name)
    return names


def _parse_rights(rights: Iterable[str]) -> tuple[Right, ...]:
    if isinstance(rights, str):
        raise TypeError(f"rights must be a list, such as [{rights!r}]")
    names = {name.strip().lower() for name in rights}
    if unknown := names.difference(Right):
        raise ValueError(f"{min(unknown)!r} is not a right; choose from {', '.join(Right)}")
    if not names:
        raise ValueError(f"a token needs at least one right; choose from {', '.join(Right)}")
    if Right.CHAT in names and len(names) > 1:
        raise ValueError("a chat token is for an end user, so that right goes with no other")
    if Right.OPERATOR in names and Right.DECIDE not in names:
        raise ValueError("the operator right widens decide, so the token needs that too")
    return tuple(right for right in Right if right in names)
