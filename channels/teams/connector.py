"""The Bot Connector API: sending cards, and finding out who people are."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from microsoft_teams.api.activities.message import MessageActivityInput
from microsoft_teams.api.clients.conversation import ConversationClient
from microsoft_teams.cards import AdaptiveCard
from microsoft_teams.common.http import Client, ClientOptions

from interlock.agents.channel import DeliveryError
from interlock.agents.people import TEAMS_PREFIX
from interlock.channels.teams.activities import Activity
from interlock.channels.teams.routing import Place
from interlock.channels.teams.settings import Settings
from interlock.channels.teams.tokens import TIMEOUT, TokenError, Tokens
from interlock.schemas.decisions import Voter

_USUAL_WAIT = 2.0
_CLOSED_TO_US = (403, 404)
_REFUSED_CONTENT = (400, 413)


class TeamsError(DeliveryError):
    """A call failed. `status` is 0 if there was no answer."""

    def __init__(self, status: int, reason: str, retry_after: float | None = None) -> None:
        self.status = status
        self.closed, self.refused_content = status in _CLOSED_TO_US, status in _REFUSED_CONTENT
        hint = "; check the channel's link, and add the app to its team" if self.closed else ""
        # Retrying in order would hold up the run's messages to every other conversation.
        permanent = self.closed or self.refused_content
        super().__init__(f"a call to Teams failed: {reason}{hint}", retry_after=retry_after, permanent=permanent)


class Connector:
    """Calls go to the address in the settings, but for those about an activity, whose token vouched for its own."""

    def __init__(self, settings: Settings) -> None:
        self.tenant_id = settings.tenant_id
        self.tokens = Tokens(settings)
        self._service_url = settings.service_url
        self._tls = httpx.create_ssl_context()
        self._throttled: dict[str, float] = {}  # by channel, until when all its messages wait

    async def post(self, place: Place, card: AdaptiveCard, summary: str) -> str:
        """Returns the message's id. `summary` goes into notifications."""
        async with self._sending(place) as api:
            return (await api.create_activity(place.conversation, _message(card, summary))).id

    async def update(self, place: Place, message: str, card: AdaptiveCard, summary: str) -> None:
        async with self._sending(place) as api:
            await api.update_activity(place.conversation, message, _message(card, summary))

    async def voter(self, activity: Activity) -> Voter:
        """An activity names the conversation's tenant and not its sender's, so the roster is asked."""
        sender = activity.sender
        name = TEAMS_PREFIX + (sender.aad_object_id or sender.id).lower()
        try:
            async with self._api(activity.service_url) as api:
                member = await api.get_member_by_id(activity.place.channel, sender.id)
        except TeamsError as error:
            if error.status != 404:
                raise
            return Voter(name, "teams", "guest")
        belongs = (
            sender.aad_object_id is not None
            and (member.tenant_id or "").lower() == self.tenant_id
            and member.user_role in ("user", "owner")
            # Teams has been seen to give guests the role `user`. Entra marks their names.
            and "#ext#" not in (member.user_principal_name or "").lower()
        )
        return Voter(name, "teams", "member" if belongs else "guest")

    @asynccontextmanager
    async def _sending(self, place: Place) -> AsyncIterator[ConversationClient]:
        if (wait := self._throttled.get(place.channel, 0) - time.monotonic()) > 0:
            raise TeamsError(429, "this conversation is throttled", wait)
        self._throttled.pop(place.channel, None)
        try:
            async with self._api(self._service_url) as api:
                yield api
        except TeamsError as error:
            if error.retry_after:
                self._throttled[place.channel] = time.monotonic() + error.retry_after
            raise

    @asynccontextmanager
    async def _api(self, service_url: str) -> AsyncIterator[ConversationClient]:
        """No connection is kept, since `interlock dev` uses one channel from two event loops."""
        try:
            async with httpx.AsyncClient(verify=self._tls, timeout=TIMEOUT) as http:
                yield ConversationClient(service_url, Client(ClientOptions(token=self.tokens.own), _http=http))
        except httpx.HTTPStatusError as error:
            response = error.response
            if response.status_code == 401:
                self.tokens.forget()
            asked = response.headers.get("Retry-After", "")
            wait = float(asked) if asked.isdecimal() else _USUAL_WAIT if response.status_code == 429 else None
            raise TeamsError(response.status_code, f"{response.status_code} {response.text[:300]}", wait) from None
        except httpx.HTTPError as error:
            raise TeamsError(0, f"unreachable ({error!r})") from None
        except TokenError as error:
            raise TeamsError(0, str(error)) from None


def _message(card: AdaptiveCard, summary: str) -> MessageActivityInput:
    return MessageActivityInput.model_validate({"summary": summary}).add_card(card)
