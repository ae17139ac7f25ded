"""Which groups of the index hold the requests that someone looks for; see schemas/request_index.py."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from interlock.broker.stores.connection import Connection
from interlock.schemas.decisions import Voter
from interlock.schemas.listings import owned_by
from interlock.schemas.request_index import Fact, Group, Shelf, own_names, shared_names, term
from interlock.schemas.text import person_key
from interlock.schemas.words import words_in

_Place = tuple[Shelf, str]  # and a tag


class Stream(NamedTuple):
    """The requests that are in each group `within` and in none `without`. `size` is None where it takes a walk."""

    within: tuple[Group, ...]
    without: tuple[Group, ...] = ()
    size: int | None = None
    is_whole_shelf: bool = False

    @property
    def shelf(self) -> Shelf:
        return self.within[0].shelf

    @property
    def groups(self) -> tuple[tuple[Group, ...], ...]:
        return self.within, self.without

    def narrowed(self, group: Group) -> "Stream":
        if self.is_whole_shelf:
            return Stream((group,), size=group.size)
        return Stream(tuple(sorted((*self.within, group), key=lambda each: each.size)), self.without)


class Shelves:
    """A tenant's requests in some partitions, or everyone's, as far as the connection reaches them.

    Only those between the listings `start` and `end` are counted.
    """

    def __init__(
        self, connection: Connection, partitions: Sequence[int], tenant: str | None, start: str | None, end: str | None
    ) -> None:
        self._connection, self._partitions, self._tenant = connection, partitions, tenant
        self._start, self._end = start, end
        self._has_read = False

    async def open(self) -> list[Stream]:
        return [Stream((each,), (), each.size, True) for each in await self._groups(owned_by(self._tenant))]

    async def closed(self, by: Voter | None) -> list[Stream]:
        groups = await (self._under(Fact.CLOSED_BY, own_names(by)) if by else self._under(Fact.CLOSED))
        return [Stream((each,), size=each.size) for each in groups]

    async def waiting_for(self, voter: Voter) -> list[Stream]:
        """What they may decide and have not voted on. No request is in two of the streams."""
        if voter.standing == "guest":
            return []
        shared, own = shared_names(voter), own_names(voter)
        voted, started, *admitted = await asyncio.gather(
            self._under(Fact.VOTER, own),
            self._under(Fact.REQUESTER, own),
            *(self._under(fact, names) for fact in (Fact.APPROVER_OF_OWN, Fact.APPROVER) for names in (shared, own)),
        )
        votes, votes_and_runs = _by_tag(voted), _by_tag(voted + started)
        shared_of_own, named_of_own, shared_of_others, named_of_others = admitted

        def stream(group: Group, barred: Mapping[_Place, list[Group]], *, has_all: bool) -> Stream:
            without = tuple(barred.get((group.shelf, group.tag), ()))
            if not has_all and len(own) == 1 and not group.is_for_its_user:
                without = ()  # their vote, or their own run, keeps a request from under their one name
            size = group.size - sum(each.size for each in without) if has_all or not without else None
            return Stream((group,), without, size)

        # The widest way in comes first. Under a shared name, a group has all the requests with its tag.
        widest: dict[_Place, Stream] = {}
        for groups, barred, has_all in (
            (shared_of_own, votes, True),
            (named_of_own, votes, False),
            (shared_of_others, votes_and_runs, True),
            (named_of_others, votes_and_runs, False),
        ):
            for group in groups:
                widest.setdefault((group.shelf, group.tag), stream(group, barred, has_all=has_all))
        asked = (each for each in started if each.is_for_its_user and (each.shelf, each.tag) not in widest)
        streams = (*widest.values(), *(stream(each, votes, has_all=False) for each in asked))
        return [each for each in streams if each.size != 0]

    async def having(self, streams: Sequence[Stream], fact: Fact, value: str = "") -> list[Stream]:
        by_shelf: dict[Shelf, list[Group]] = {}
        for group in await self._under(fact, [value]) if streams else ():
            by_shelf.setdefault(group.shelf, []).append(group)
        return [
            stream.narrowed(group)
            for stream in streams
            for group in by_shelf.get(stream.shelf, ())
            if not group.tag or all(each.tag in ("", group.tag) for each in stream.within)
        ]

    async def matching(self, streams: Sequence[Stream], search: str) -> list[Stream]:
        """Each word is the request's, its agent's or its tool's. One piece of the search may be its requester."""
        pieces = search.split()
        readings = [(search, ""), *((piece, " ".join(p for p in pieces if p != piece)) for piece in pieces)]

        async def read(requester: str, rest: str) -> list[Stream]:
            return await self.with_words(await self.having(streams, Fact.REQUESTER, person_key(requester)), rest)

        by_words = self.with_words(streams if words_in(search) else [], search)
        found = await asyncio.gather(by_words, *(read(*each) for each in set(readings)))
        return [stream for each in found for stream in each]

    async def with_words(self, streams: Sequence[Stream], text: str) -> list[Stream]:
        for word in set(words_in(text)):
            named = [each for each in streams if word in words_of(each.shelf)]
            others = [each for each in streams if word not in words_of(each.shelf)]
            streams = named + await self.having(others, Fact.WORD, word)
        return list(streams)

    async def _under(self, fact: Fact, values: Iterable[str] = ("",)) -> list[Group]:
        assert self._tenant is not None
        found = await asyncio.gather(
            *(
                self._groups(term(self._tenant, fact, value), cold=fact in (Fact.CLOSED, Fact.CLOSED_BY))
                for value in values
            )
        )
        return [group for groups in found for group in groups]

    async def _groups(self, name: str, *, cold: bool = False) -> list[Group]:
        read = partial(self._connection.lists.groups, start=self._start, end=self._end, again=self._has_read, cold=cold)
        sizes: Counter[str] = Counter()
        for partition in self._partitions:
            sizes.update(dict(await read(partition, name)))
        self._has_read = True
        groups = (Group.of(*each) for each in sizes.items())
        return [each for each in groups if self._connection.reaches(each.shelf.agent)]


def words_of(shelf: Shelf) -> list[str]:
    return words_in(f"{shelf.agent} {shelf.tool}")


def _by_tag(groups: Iterable[Group]) -> dict[_Place, list[Group]]:
    found: dict[_Place, list[Group]] = {}
    for group in groups:
        found.setdefault((group.shelf, group.tag), []).append(group)
    return found
