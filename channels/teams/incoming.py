"""What Teams sends. Nothing is acknowledged before its write is durable, and nothing is kept in the process."""

import asyncio
import logging

import msgspec
from microsoft_teams.api.models.adaptive_card import AdaptiveCardActionMessageResponse

from interlock.agents.channel import Deployment
from interlock.channels.teams.activities import Activity
from interlock.channels.teams.clicks import Click
from interlock.channels.teams.connector import Connector
from interlock.channels.teams.elements import card_of, label, shortened, words
from interlock.channels.teams.routing import Place, Routing
from interlock.channels.teams.tokens import TokenError
from interlock.client.async_client import AsyncClient
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.files import with_notes
from interlock.schemas.idempotency import EventKey
from interlock.schemas.scope import Scope

log = logging.getLogger("interlock.teams")

Response = tuple[int, dict[str, str], bytes]

_START_WITHIN = 10.0  # Teams waits fifteen seconds
_REPLY_LENGTH = 1000
_FINAL_REFUSALS = (ErrorCode.SESSION_BUSY, ErrorCode.TOO_LARGE, ErrorCode.UNKNOWN_AGENT, ErrorCode.BACKLOG_FULL)


class Incoming:
    def __init__(self, connector: Connector, routing: Routing, deployment: Deployment) -> None:
        self._connector = connector
        self._routing = routing
        self._deployment = deployment
        self._client = AsyncClient(deployment.address.url, namespace=deployment.address.namespace, channel="teams")

    async def respond(self, body: bytes, authorization: str) -> Response:
        try:
            activity = msgspec.json.decode(body, type=Activity)
            if not await self._owns(activity, authorization):
                return 401, {}, b""
        except (ValueError, RecursionError):  # a token is good only with the address that its activity names
            return 401, {}, b""
        except TokenError as error:
            log.warning("left for Teams to send again: %s", error)
            return 503, {}, b""
        if (activity.type, activity.name) == ("invoke", "adaptiveCard/action"):
            return await self._click(activity)
        if activity.type == "message" and activity.is_for_the_bot:
            return await self._message(activity)
        return 200, {}, b""

    async def close(self) -> None:
        await self._client.close()

    async def _owns(self, activity: Activity, authorization: str) -> bool:
        """A bot's other channels, such as Web Chat, have good tokens too, and let a sender claim any name."""
        scheme, _, token = authorization.partition(" ")
        return (
            scheme.lower() == "bearer"
            and activity.channel_id == "msteams"
            and activity.conversation.tenant_id.lower() == self._connector.tenant_id
            and await self._connector.tokens.vouches(token, activity.service_url)
        )

    async def _click(self, activity: Activity) -> Response:
        try:
            click = Click(self._connector, self._routing, self._deployment, self._client, activity)
        except ValueError as error:
            log.warning("a click is not on one of our buttons: %s", error)
            return 400, {}, b""
        answer = AdaptiveCardActionMessageResponse(value=label(shortened(await click.answer(), _REPLY_LENGTH)))
        return 200, {"content-type": "application/json"}, answer.model_dump_json().encode()

    async def _message(self, activity: Activity) -> Response:
        thread = activity.place.under(activity.id)
        try:
            async with asyncio.timeout(_START_WITHIN):
                if refusal := await self._start_run(activity, thread):
                    await self._connector.post(thread, card_of(words(refusal)), "A reply from Interlock")
        except Exception as error:  # the app's people lookup may raise anything
            log.warning("left for Teams to send again: %r", error)
            return 503, {}, b""
        return 200, {}, b""

    async def _start_run(self, activity: Activity, thread: Place) -> str | None:
        """Returns why no run was started, if none was."""
        tenant, agent = self._routing.addressee(thread.channel)
        person = await self._deployment.people.recognise(await self._connector.voter(activity), tenant)
        if person.standing != "member":
            return "Refused: only members may start a run here."
        if agent is None:
            return "No agent listens here. The app has several, so its Teams(...) needs agent= or a Route."
        if not activity.said:
            return "\n".join([f"Say what {agent} should do.", *activity.unread])
        try:
            await self._client.submit(
                agent,
                with_notes(activity.said, activity.unread),
                scope=Scope(
                    tenant,
                    person.name,
                    thread.session,
                    app=Place.app,
                    shared=activity.conversation.conversation_type != "personal",
                ),
                idempotency_key=EventKey(f"teams:{thread.channel}:{activity.id}"),
                metadata={Place.app: msgspec.to_builtins(thread)},
            )
        except InterlockError as error:
            if error.code not in _FINAL_REFUSALS:
                raise
            return f"Not started: {error}"
        return None
