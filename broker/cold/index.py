"""Lists of what has moved. Redis says which packs have members of a group, and their catalogues say which those are."""

import asyncio
import math
from collections.abc import Collection, Mapping

from cachetools import TTLCache

from interlock.broker.cold.packs import time_of
from interlock.broker.cold.reader import Cold

# By group, as listings.lua names it: how many members each pack has.
Groups = dict[str, dict[int, int]]

_OPENED_AT_ONCE = 8
_NO_TIMES = (1, 0)


class ColdIndex:
    def __init__(self, cold: Cold) -> None:
        self._cold = cold
        # They never change. But a failover may lose a pack, whose number is then given again.
        self._times: TTLCache[int, dict[int, tuple[int, int]]] = TTLCache(math.inf, 600)

    async def groups(self, partition: int, **term: str) -> Groups:
        """Under a `term`; or of the sessions of a `tenant`, or of its `user`."""
        if self._cold.runner.address.in_memory:
            return {}
        name, flat = await self._cold.runner.call("read_cold_list", partition, term)
        groups: Groups = {}
        for field, counts in zip(flat[::2], flat[1::2], strict=True):
            group, _, first = (name + b"\t" + field).decode().rpartition("\t")
            numbers, base = list(map(int, counts.replace(b":", b" ").split())), int(first)
            packs = groups.setdefault(f"{group}\t", {})
            packs.update(zip([base + each for each in numbers[::2]], numbers[1::2], strict=True))
        return groups

    async def walk(
        self, partition: int, groups: Groups, after: str | None, until: str | None, count: int, *, descending: bool
    ) -> list[str]:
        """The next `count` ids or listings, as far as `until`. They may name what has been deleted or brought back."""
        times = await self._times_of(partition, {number for packs in groups.values() for number in packs})
        # With times negated, going down is going up.
        sign = -1 if descending else 1
        start = sign * time_of(after) if after else -math.inf
        end = sign * time_of(until) if until else math.inf
        spans = {number: sorted((sign * oldest, sign * newest)) for number, (oldest, newest) in times.items()}
        ahead = sorted(
            ((first, number) for number, (first, last) in spans.items() if last >= start and first <= end), reverse=True
        )
        found: list[str] = []
        at_once = 1
        while ahead and (len(found) < count or ahead[-1][0] <= sign * time_of(found[-1])):
            numbers, ahead = [number for _, number in ahead[-at_once:]], ahead[:-at_once]
            for members in await asyncio.gather(*(self._members(partition, each, groups) for each in numbers)):
                found += (last for last, _ in members if not after or (last < after if descending else last > after))
            found = sorted(set(found), reverse=descending)[:count]
            at_once = min(2 * at_once, _OPENED_AT_ONCE)
        return [last for last in found if not until or (last >= until if descending else last <= until)]

    async def sizes(self, partition: int, groups: Groups, start: str | None, end: str | None) -> dict[str, int]:
        """How many members each group has from `start` up to `end`."""
        times = await self._times_of(partition, {number for packs in groups.values() for number in packs})
        low, high = time_of(start) if start else -math.inf, time_of(end) if end else math.inf
        inside = {number for number, (oldest, newest) in times.items() if low < oldest and newest < high}
        sizes = {name: sum(n for number, n in packs.items() if number in inside) for name, packs in groups.items()}
        across = [number for number in times.keys() - inside if times[number][0] <= high and low <= times[number][1]]
        for number in across:
            if contents := await self._cold.contents(partition, number):
                pack, catalogue = contents
                kept = {item.id for item in await self._cold.only_in(partition, pack, catalogue.items.values())}
                for name in groups:
                    members = catalogue.groups.get(name, ())
                    sizes[name] += sum(id in kept and (start or "") <= last < (end or "~") for last, id in members)
        return sizes

    async def scopes(self, partition: int, **whose: str) -> list[bytes]:
        """Of the sessions of a `tenant`, or of its `user`."""
        found = []
        for name, packs in (await self.groups(partition, **whose)).items():
            for number in packs:
                if contents := await self._cold.contents(partition, number):
                    pack, catalogue = contents
                    items = (catalogue.items[id] for _, id in catalogue.groups.get(name, ()))
                    found += [each for item in await self._cold.only_in(partition, pack, items) for each in item.scopes]
        return found

    async def _members(self, partition: int, number: int, groups: Groups) -> list[tuple[str, str]]:
        contents = await self._cold.contents(partition, number)
        return [each for name in groups for each in contents[1].groups.get(name, ())] if contents else []

    async def _times_of(self, partition: int, numbers: Collection[int]) -> Mapping[int, tuple[int, int]]:
        """Of those that have not been written off."""
        known = self._times.setdefault(partition, {})
        if missing := [number for number in numbers if number not in known]:
            packs = await self._cold.packs(partition, missing)
            known |= dict.fromkeys(missing, _NO_TIMES) | {each.number: (each.oldest, each.newest) for each in packs}
        return {number: known[number] for number in numbers if known[number] is not _NO_TIMES}
