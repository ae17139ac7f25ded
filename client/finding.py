"""Pages of a tenant's requests as a person looks for them: filtered, searched and counted, at a bounded cost."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec import DecodeError

from interlock.broker.stores.connection import Connection
from interlock.client.request_streams import Shelves, Stream, words_of
from interlock.schemas import ids
from interlock.schemas.decisions import Voter
from interlock.schemas.limits import MAX_SEARCH_WORDS
from interlock.schemas.request_index import Fact, Shelf
from interlock.schemas.requests import Request, RequestKind, RequestState, Settled, Settlement, listing_of
from interlock.schemas.run import Run
from interlock.schemas.text import person_key
from interlock.schemas.words import all_words, indexed_words, most_telling_first, words_in

# What one page may spend: walks of the index, and requests that are read to see whether they match.
WALKS = 12
READS = 200
_COUNTED_BY_WALKING = 500
_CURSOR = re.compile(r"([0-9]{1,2})\.(?:([0-9]{13})\.(req_[0-9a-f_]{1,50}))?")


@dataclass(frozen=True, kw_only=True)
class Query:
    """With `voter`, what waits for them, or with `closed` what they decided. The page begins at the time `start`."""

    closed: bool = False
    voter: Voter | None = None
    search: str = ""
    requester: str = ""
    agent: str = ""
    tool: str = ""
    kind: RequestKind | None = None
    outcome: Settled | None = None
    start: float | None = None
    newest_first: bool = False


@dataclass
class Page:
    """`total` is the least that match unless `is_exact`. `reached` is the time up to which an unfilled page looked."""

    states: list[RequestState] = field(default_factory=list)
    total: int = 0
    is_exact: bool = True
    after: str | None = None
    read: int = 0
    reached: float | None = None


class _Loaded(NamedTuple):
    run: Run
    request: Request
    settlement: Settlement | None = None


class _Pass(NamedTuple):
    """One part of the results. With `accepts`, the index cannot tell which requests match, so each is read."""

    streams: list[Stream]
    accepts: Callable[[_Loaded], bool] | None = None


class Finder:
    def __init__(self, connection: Connection, partitions: Sequence[int], query: Query) -> None:
        if len(words_in(query.search)) > MAX_SEARCH_WORDS or len(query.search.split()) > MAX_SEARCH_WORDS:
            raise ValueError(f"a search may have at most {MAX_SEARCH_WORDS} words")
        self._connection, self._partitions, self._query = connection, partitions, query
        self._start = None if query.start is None else listing_of(round(query.start * 1000), "")
        bounds = (None, self._start) if query.newest_first else (self._start, None)
        self._shelves = Shelves(connection, partitions, connection.tenant, *bounds)

    @classmethod
    async def of(cls, connection: Connection, query: Query) -> "Finder":
        """`connection` is confined to a tenant. One that has never had a run has nothing in any partition."""
        assert connection.tenant is not None
        return cls(connection, await connection.directory.partitions(connection.tenant) or [0], query)

    async def shelves(self) -> set[Shelf]:
        """All that there is to filter by."""
        return {stream.shelf for stream in await self._unfiltered()}

    async def count(self) -> tuple[int, bool]:
        return await self._count(await self._passes())

    async def page(self, after: str | None, size: int) -> Page:
        """Calls in doubt come first. `after` is that of the page before."""
        cursor = _CURSOR.fullmatch(after or "0.")
        if cursor is None:
            raise ValueError("that is no place in this list; begin at its first page")
        passes, page, walks = await self._passes(), Page(), 0
        at, last = int(cursor[1]), cursor[2] and f"{cursor[2]} {cursor[3]}"
        while at < len(passes):
            streams, accepts = passes[at]
            if streams and (len(page.states) == size or page.read >= READS or walks == WALKS):
                page.after = f"{at}.{(last or '').replace(' ', '.')}"
                page.reached = int(last[:13]) / 1000 if last and len(page.states) < size else None
                break
            wanted = min(size, READS - page.read) if accepts else size - len(page.states)
            listings, last = await self._walk(streams, last, wanted)
            walks += bool(streams)
            for listing, loaded in zip(listings, await self._load(listings), strict=True):
                page.read += accepts is not None
                if loaded and (accepts is None or accepts(loaded)):
                    page.states.append(RequestState(loaded.run.show(loaded.request), loaded.settlement))
                if len(page.states) == size and listing != listings[-1]:
                    last = listing
                    break
            at += not last
        if after or page.after:
            page.total, page.is_exact = await self._count(passes)
        page.total = max(page.total, len(page.states))
        return page

    async def _unfiltered(self) -> list[Stream]:
        shelves, voter = self._shelves, self._query.voter
        if self._query.closed:
            return await shelves.closed(voter)
        return await (shelves.waiting_for(voter) if voter else shelves.open())

    async def _passes(self) -> list[_Pass]:
        query, shelves = self._query, self._shelves
        streams = [each for each in await self._unfiltered() if self._is_wanted(each)]
        if query.closed:
            return [_Pass(streams, self._matches if query.search or query.requester else None)]
        if query.requester:
            streams = await shelves.having(streams, Fact.REQUESTER, person_key(query.requester))
        found = await shelves.matching(streams, query.search) if query.search else streams
        passes = [
            _Pass([each for each in found if (each.shelf.kind is RequestKind.IN_DOUBT) is doubt])
            for doubt in (True, False)
        ]
        return passes + (await self._passes_over_long_requests(streams) if words_in(query.search) else [])

    async def _passes_over_long_requests(self, streams: list[Stream]) -> list[_Pass]:
        """The index has only some of their words. Those that it has under one of the search's are read first."""
        words = most_telling_first(set(words_in(self._query.search)))
        long = await self._shelves.having(streams, Fact.MORE_WORDS)
        long = [each for each in long if not set(words).issubset(words_of(each.shelf))]

        def accepts(lead: str | None, loaded: _Loaded) -> bool:
            indexed = set(indexed_words(loaded.request)[0])
            is_its_turn = next((word for word in words if word in indexed), None) == lead
            return is_its_turn and not self._has(loaded, indexed) and self._matches(loaded)

        leads = words if len(words) > 1 else []
        likely = [_Pass(await self._shelves.having(long, Fact.WORD, lead), partial(accepts, lead)) for lead in leads]
        return [*likely, _Pass(long, partial(accepts, None))]

    def _is_wanted(self, stream: Stream) -> bool:
        query = self._query
        named = stream.shelf.is_among(query.agent or None, query.tool or None, query.kind)
        return named and query.outcome in (None, stream.within[0].tag)

    def _matches(self, loaded: _Loaded) -> bool:
        requester = person_key(self._query.requester)
        return (not requester or requester in loaded.run.requester_keys) and self._has(
            loaded, all_words(loaded.request)
        )

    def _has(self, loaded: _Loaded, words: set[str]) -> bool:
        """As `Shelves.matching` reads a search."""
        words = words.union(words_of(Shelf(loaded.run.agent, loaded.request.tool or "", loaded.request.kind)))
        search, requesters = self._query.search, loaded.run.requester_keys
        rest = " ".join(piece for piece in search.split() if person_key(piece) not in requesters)
        is_blank = bool(search) and rest == search and not words_in(search)
        return person_key(search) in requesters or (not is_blank and words.issuperset(words_in(rest)))

    async def _count(self, passes: Sequence[_Pass]) -> tuple[int, bool]:
        streams = [stream for each in passes if each.accepts is None for stream in each.streams]
        is_all = not any(each.streams for each in passes if each.accepts)
        sizes = [each.size for each in streams if each.size is not None]
        # Two readings of a search may find the same request.
        places = [(each.shelf, each.within[0].tag) for each in streams]
        is_ambiguous = len(set(places)) < len(places) or len({bool(tag) for _, tag in places}) > 1
        if self._query.search and is_ambiguous:
            listings, more = await self._walk(streams, None, _COUNTED_BY_WALKING)
            return max([len(listings), *sizes]), is_all and not more
        listings, more = await self._walk([each for each in streams if each.size is None], None, _COUNTED_BY_WALKING)
        return sum(sizes) + len(listings), is_all and not more

    async def _walk(self, streams: Sequence[Stream], after: str | None, count: int) -> tuple[list[str], str]:
        return await self._connection.lists.walk(
            self._partitions,
            [each.groups for each in streams],
            after=after or self._start,
            count=count,
            descending=self._query.newest_first,
            closed=self._query.closed,
        )

    async def _load(self, listings: Sequence[str]) -> list[_Loaded | None]:
        """None for a request that has gone since the index was read."""
        if self._query.closed:
            return await asyncio.gather(*(self._load_closed(each.partition(" ")[2]) for each in listings))
        found = await self._connection.lists.still_open(listings)
        return [_Loaded(*found[each]) if each in found else None for each in listings]

    async def _load_closed(self, request_id: str) -> _Loaded | None:
        runs = self._connection.runs
        with suppress(DecodeError):  # the run's own page says what is damaged
            head, history = await runs.load(ids.locate_request(request_id)[0]), await runs.request_history(request_id)
            if head and history and history.settlement:
                return _Loaded(head.run, history.request, history.settlement)
        return None
