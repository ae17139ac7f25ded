"""`client.sessions`: reading and keeping conversation history."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import partial

import msgspec
from msgspec import structs

from interlock.broker.stores.bulk import staged_files
from interlock.broker.stores.connection import Facet
from interlock.broker.stores.sessions import Stored
from interlock.broker.transport.replicas import Proof
from interlock.schemas import ids
from interlock.schemas.codec import Attached, dumps, encode
from interlock.schemas.exact import exactly
from interlock.schemas.files import File, by_digest, checked_files
from interlock.schemas.limits import MAX_REPLY_BYTES, check_size
from interlock.schemas.messages import Message, as_stored, files_in, last_mentions
from interlock.schemas.scope import Scope
from interlock.schemas.text import storable

_ALONG = ("user", "session", "agent", "app")


class AsyncSessions(Facet):
    """A scope matches exactly. With `all_scopes=True`, so does each scope of its tenant that has the fields it sets."""

    async def append(self, message: Message, *, scope: Scope) -> None:
        """Adds a message to the session. It passes no guardrail."""
        await self.append_many([message], scope=scope)

    async def append_many(self, messages: Iterable[Message], *, scope: Scope) -> None:
        """Adds all of them or none. They pass no guardrail."""
        connection = self._connection()
        scope = connection.own_scope(scope)
        if scope.session is None:
            raise ValueError("the scope must name a session: Scope(session=...)")
        checked = [checked_message(message) for message in messages]
        encoded = [_encoded(as_stored(message)) for message in checked]
        token = ids.new_token()
        input = {"token": token, "tenant": scope.tenant, "key": scope.key(), "scope": dumps(scope), "messages": encoded}

        async def write(partition: int, shards: int) -> tuple[bool, Proof | None]:
            _, bulk = await staged_files(connection.runner, partition, token, by_digest(files_in(checked)))
            more = {"files": last_mentions(checked), "bulk": bulk, "shards": shards}
            # It is misplaced, or a failover has lost some of the files.
            refused = await connection.cold.call("append_session", partition, input | more)
            return not refused, None if refused else {"sent": token}

        while True:
            place = await connection.directory.place(scope.tenant, scope.key())
            if await connection.replicas.secure(place.partition, "the addition to the session", partial(write, *place)):
                return
            connection.directory.forget(scope.tenant)

    async def load(self, *, scope: Scope | None = None, all_scopes: bool = False) -> list[Message]:
        """The messages, oldest first and with their files' bytes; with several scopes, one session after another."""
        loaded = []
        for partition, match in await self._sessions(scope, all_scopes):
            messages = [each.message for each in await self._read(partition, match)]
            loaded += await self._connection().files.in_full(partition, match, messages)
        return loaded

    async def clear(self, *, scope: Scope | None = None, all_scopes: bool = False) -> int:
        """Removes the messages and the "always" approvals. Returns how many messages went."""
        return await self.prune(scope=scope, all_scopes=all_scopes, keep_last=0)

    async def prune(
        self,
        *,
        scope: Scope | None = None,
        keep_last: int | None = None,
        before: datetime | float | None = None,
        all_scopes: bool = False,
    ) -> int:
        """Removes all but the last `keep_last` messages, and those older than `before`. Results go with their call."""
        if keep_last is None and before is None:
            raise ValueError("prune needs keep_last or before")
        if keep_last is not None and (type(keep_last) is not int or keep_last < 0):
            raise ValueError(f"keep_last must be a whole number of 0 or more, not {keep_last!r}")
        if isinstance(before, bool) or not isinstance(before, datetime | int | float | None):
            raise ValueError(f"before must be a datetime or Unix seconds, not {before!r}")
        oldest = before.timestamp() if isinstance(before, datetime) else before or 0
        removed = 0
        for partition, match in await self._sessions(scope, all_scopes):
            stored = await self._read(partition, match)
            cut = max(sum(each.at < oldest for each in stored), 0 if keep_last is None else len(stored) - keep_last)
            while 0 < cut < len(stored) and stored[cut].message.role == "tool":
                cut += 1
            if cut:
                removed += await self._connection().sessions.trim(partition, match, through=stored[cut - 1].id)
        return removed

    async def list_scopes(self, *, scope: Scope | None = None, along: str | None = None) -> list[Scope]:
        """The sessions of the scope's tenant that have the fields it sets.

        With `along`, such as `"user"`: `scope` once for each value that this field has among them.
        """
        scope = self._connection().own_scope(scope)
        if along is None:
            return [match for _, match in await self._sessions(scope, True)]
        if along not in _ALONG:
            raise ValueError(f"along must be one of {', '.join(_ALONG)}, not {along!r}")
        matches = await self._matching(structs.replace(scope, **{along: None}), True)
        values = {getattr(match, along) for _, match in matches} - {None}
        return [structs.replace(scope, **{along: value}) for value in sorted(values)]

    async def _read(self, partition: int, scope: Scope) -> list[Stored]:
        return [each async for each in self._connection().sessions.read(partition, scope)]

    async def _sessions(self, scope: Scope | None, all_scopes: bool) -> list[tuple[int, Scope]]:
        """A shared session matches as each of its users', and is one all the same."""
        return list({(each[0], each[1].key()): each for each in await self._matching(scope, all_scopes)}.values())

    async def _matching(self, scope: Scope | None, all_scopes: bool) -> list[tuple[int, Scope]]:
        connection = self._connection()
        scope = connection.own_scope(scope)
        partitions = await connection.directory.partitions(scope.tenant)
        if not partitions or not all_scopes:
            return [(partition, scope) for partition in partitions]
        wanted = structs.astuple(scope)
        found = [
            (at, each) for at in partitions for each in await connection.sessions.scopes(at, scope.tenant, scope.user)
        ]
        return [
            (partition, other)
            for partition, other in sorted(found, key=lambda each: repr(each[1]))
            if all(value in (None, False, has) for value, has in zip(wanted, structs.astuple(other), strict=True))
        ]


def checked_message(message: object, known: Collection[File] = ()) -> Message:
    """A `Message`, or a dict of its fields, that is sure to open again once stored. It may refer to `known` files."""
    if isinstance(message, Message) and isinstance(message.content, str):
        message = structs.replace(message, content=storable(message.content))
    files: Sequence[File] = ()
    if isinstance(message, Message) and message.files:  # too large for a trip through JSON
        files, message = message.files, structs.replace(message, files=())
    try:
        checked = msgspec.convert(exactly(message), Message)
    except (ValueError, TypeError) as error:
        raise ValueError(f"not a usable Message: {error}") from error
    if not (files := files or checked.files):
        return checked
    if checked.role not in ("user", "tool"):
        raise ValueError(f"only a user's or a tool's message may have files, and this one's role is {checked.role}")
    return structs.replace(checked, files=checked_files(files, known))


def _encoded(message: Message) -> Attached:
    encoded = Attached(encode(message))
    check_size("a message", len(encoded), MAX_REPLY_BYTES)
    return encoded
