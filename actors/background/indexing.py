"""Keeps the search index up with the sessions."""

import asyncio
import logging

import msgspec

from interlock.actors.runtime.services import Services
from interlock.agents.callbacks import call_user
from interlock.agents.retriever import Retriever
from interlock.broker.cold.reader import Cold
from interlock.broker.stores.lanes import Delivery
from interlock.broker.stores.search_index import Addition, Indexed, SearchIndex
from interlock.schemas.limits import MAX_DELIVERIES

log = logging.getLogger("interlock.search")

# Encoding keeps a core busy, and runs come first.
INDEXING_AT_ONCE = 1
_ASK_EVERY = 5.0
# Outlasts a deploy. Once no worker has search, the messages stop instead of piling up.
_ASK_FOR = 600
_TIMEOUT = 300.0
_SOONEST_RETRY_MS, _LATEST_RETRY_MS = 500, 300_000


async def read_indexed(
    cold: Cold, retriever: Retriever, partition: int, key: str, first: str = "-", last: str = "+"
) -> list[Indexed]:
    """A session's searchable messages, each with its encoding. Those that the index lacks are added to it."""
    index, found = SearchIndex(cold, retriever.name), []
    async for page in index.pages(partition, key, first, last):
        searchable = [each for each in page if _is_searchable(each)]
        found += [each for each in searchable if each.encoding is not None]
        if missing := [each for each in searchable if each.encoding is None]:
            encodings = list(await call_user(retriever.encode, [each.stored.message.content for each in missing]))
            if len(encodings) != len(missing) or not all(isinstance(each, bytes) for each in encodings):
                raise TypeError(f"retriever {retriever.name!r}: encode must return one bytes object for each text")
            await index.write(partition, key, missing, encodings)
            found += [each._replace(encoding=encoding) for each, encoding in zip(missing, encodings, strict=True)]
    return found


def _is_searchable(entry: Indexed) -> bool:
    """Tool results are left out: among them are earlier searches, which would be found again."""
    message = entry.stored.message
    return message.role in ("user", "assistant") and bool(message.content.strip())


class Indexer:
    """Lives on the worker's loop."""

    def __init__(self, services: Services, retriever: Retriever) -> None:
        self._services = services
        self._scheduler = services.scheduler
        self._retriever = retriever

    async def start(self) -> None:
        await self._ask_for_messages()
        self._scheduler.repeat(self._ask_for_messages, _ASK_EVERY)

    def deliver(self, delivery: Delivery) -> None:
        self._services.spawn(self._settle(delivery))

    async def _ask_for_messages(self) -> None:
        index = SearchIndex(self._services.connection.cold, self._retriever.name)
        await asyncio.gather(*(index.want_indexing(each, seconds=_ASK_FOR) for each in self._scheduler.partitions))

    async def _settle(self, delivery: Delivery) -> None:
        try:
            await self._index(delivery)
        except Exception:
            log.exception("entry %s of %s is left for another try", delivery.entry.id, delivery.entry.lane)
        if prefetcher := self._scheduler.prefetchers.get(delivery.entry.lane):
            prefetcher.release(delivery)

    async def _index(self, delivery: Delivery) -> None:
        runner, lanes, partition = self._scheduler.runner, self._scheduler.lanes, delivery.partition
        if delivery.deliveries > MAX_DELIVERIES:
            await lanes.bury(delivery, f"its worker died {MAX_DELIVERIES} times")
            return
        added = msgspec.json.decode(delivery.body, type=Addition)
        try:
            async with asyncio.timeout(_TIMEOUT):
                await read_indexed(
                    self._services.connection.cold, self._retriever, partition, added.key, added.first, added.last
                )
        except Exception as error:
            # Waiting for as long as the messages are old doubles the pause each time.
            age = runner.now(partition) - int(added.last.partition("-")[0])
            delay = min(max(age, _SOONEST_RETRY_MS), _LATEST_RETRY_MS)
            # Only the type, since an error's text may quote the conversation.
            log.error("indexing raised %s and is tried again in %d ms", type(error).__name__, delay)
            await lanes.give_back(delivery, delay_ms=delay)
        else:
            await lanes.ack(delivery)
