"""Typed calls to the scripts that keep sessions."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
from msgspec import structs

from interlock.broker.cold.index import ColdIndex
from interlock.broker.cold.reader import Lasting
from interlock.broker.stores.runs import PAGE, by_name, given, read_hash, read_stream
from interlock.schemas import ids
from interlock.schemas.codec import Attached, dumps, encode
from interlock.schemas.messages import Message, last_mentions, repaired
from interlock.schemas.run import Run, SessionStart, speaker_key
from interlock.schemas.scope import Scope
from interlock.schemas.summaries import History, Room, Summary, order_of

_NO_HISTORY = History(Summary())
_HISTORY_PAGE = 1000
_decode_message = msgspec.json.Decoder(Message).decode


class Stored(NamedTuple):
    id: str
    message: Message

    @property
    def at(self) -> float:
        return int(self.id.partition("-")[0]) / 1000


class SessionStore(Lasting):
    async def open(self, run: Run, window: int | None) -> SessionStart:
        input = given(key=run.scope.key(), window=window, retried=run.id if run.retry else None)
        first, last, given_always, called = await self._cold.call("open_session", ids.partition_of(run.id), input)
        always = {name: msgspec.json.decode(by, type=tuple[str, ...]) for name, by in by_name(given_always).items()}
        (speaker,) = always.get(speaker_key(run.agent)) or (None,)
        always = {name: by for name, by in always.items() if not name.startswith(speaker_key(""))}
        history = (first.decode(), last.decode()) if last else None
        return SessionStart(history, always, tuple(tool.decode() for tool in called), speaker)

    async def history(self, run: Run) -> list[Message]:
        """What the run sees of its session, as a conversation that providers accept."""
        if run.history is None:
            return []
        return repaired([each.message async for each in self.read(ids.partition_of(run.id), run.scope, *run.history)])

    async def summarised(self, run: Run, summary: Summary | None, known: History | None = None) -> History:
        """The same, but only what follows `summary`, or else the session's own. So a long session is no slower.

        `known` is what this gave before a wait. It is given again unless the session has been pruned since.
        """
        if run.history is None:
            return History(summary) if summary else _NO_HISTORY
        partition, (first, last), key = ids.partition_of(run.id), run.history, run.scope.key()
        wanted = {} if known or (summary and summary.text) else {"first": first, "last": last, "count": _HISTORY_PAGE}
        since, kept, room, *page = await self._runner.call(
            "read_views", partition, {"key": key, "agent": run.agent} | wanted
        )
        if known is not None and known.since == since:
            return known
        if summary is None:
            summary = msgspec.json.decode(kept or b"{}", type=Summary)
            if summary.since != since.decode() or not order_of(first) <= order_of(summary.through) <= order_of(last):
                summary = Summary()
            summary = structs.replace(summary, since=since.decode())
        more, flat = page[0] if page and not summary.through else (True, [])
        if more and not summary.own:
            after = flat[-2].decode() if flat else summary.through
            pages = read_stream(
                self._cold, "read_session", partition, f"({after}" if after else first, last, _HISTORY_PAGE, key=key
            )
            flat += [each async for rows in pages for row in rows for each in row]
        flat = [] if summary.own else flat
        stored: list[bytes] = flat[1::2]
        entries = tuple(map(bytes.decode, flat[::2]))
        learnt = msgspec.json.decode(room, type=Room) if room else None
        return History(summary, tuple(map(_decode_message, stored)), entries, learnt, since, sum(map(len, stored)))

    async def read(self, partition: int, scope: Scope, first: str = "-", last: str = "+") -> AsyncIterator[Stored]:
        async for rows in read_stream(self._cold, "read_session", partition, first, last, PAGE, key=scope.key()):
            for entry_id, message in rows:
                yield Stored(entry_id.decode(), _decode_message(message))

    async def save_ahead(self, run: Run, messages: list[Message]) -> None:
        """Adds a live run's first messages to its session, each only once, in calls that Redis gets through quickly."""
        to = {"run": run.id, "tenant": run.scope.tenant, "key": run.scope.key(), "scope": dumps(run.scope)}
        for number, message in enumerate(messages):
            input = to | {"number": number, "messages": [Attached(encode(message))], "files": last_mentions([message])}
            await self._cold.call("append_session", ids.partition_of(run.id), input)

    async def trim(self, partition: int, scope: Scope, *, through: str) -> int:
        input = {"tenant": scope.tenant, "key": scope.key(), "through": through}
        return int(await self._cold.call("trim_session", partition, input))

    async def scopes(self, partition: int, tenant: str, user: str | None = None, *, cold: bool = True) -> set[Scope]:
        """The tenant's, of which other users' may be left out."""
        stored: list[str | bytes] = [
            *(await read_hash(self._runner, partition, "sessions_of", tenant, in_pages=True)).values()
        ]
        if cold:
            stored += await ColdIndex(self._cold).scopes(partition, tenant=tenant, **({"user": user} if user else {}))
        return {msgspec.json.decode(scope, type=Scope) for scope in stored}
