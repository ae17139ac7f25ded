"""The messages that are edited after they are posted. A run's `notes` remember where each is."""

from collections.abc import Iterable

import msgspec
from microsoft_teams.cards import AdaptiveCard
from msgspec import Struct

from interlock.channels.teams.connector import Connector, TeamsError
from interlock.channels.teams.routing import Place
from interlock.schemas.codec import dumps, fingerprint


class Posted(Struct, frozen=True):
    place: Place
    id: str
    shows: str = ""  # a fingerprint of its card

    @property
    def thread(self) -> Place:
        return self.place.under(self.id)


class Messages:
    def __init__(self, connector: Connector, notes: dict[str, str]) -> None:
        self._connector = connector
        self._notes = notes

    def find(self, key: str) -> Posted | None:
        return msgspec.json.decode(self._notes[key], type=Posted) if key in self._notes else None

    async def post(self, key: str, place: Place, card: AdaptiveCard, summary: str) -> Posted:
        posted = Posted(place, await self._connector.post(place, card, summary), _fingerprint(card))
        self._notes[key] = dumps(posted)
        return posted

    async def edit(self, key: str, versions: Iterable[AdaptiveCard], summary: str) -> bool:
        """Shows the first of these that Teams takes. Returns False if there is no such message, or no longer."""
        if (posted := self.find(key)) is None:
            return False
        refusal = None
        for card in versions:
            try:
                if (shows := _fingerprint(card)) != posted.shows:
                    await self._connector.update(posted.place, posted.id, card, summary)
            except TeamsError as error:
                if error.status == 404:
                    del self._notes[key]
                    return False
                if not error.refused_content:
                    raise
                refusal = error
            else:
                self._notes[key] = dumps(Posted(posted.place, posted.id, shows))
                return True
        assert refusal is not None
        raise refusal


def _fingerprint(card: AdaptiveCard) -> str:
    return fingerprint(card.model_dump_json(exclude_none=True))
