"""Buttons. They only send decisions: the approval actor judges them, and its notices redraw the card."""

import asyncio
import logging
from functools import partial

import msgspec
from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.channels.messaging import forms, replies
from interlock.channels.messaging.presses import Press, Verb
from interlock.channels.teams.activities import Activity
from interlock.channels.teams.buttons import PRESS, typed_in
from interlock.channels.teams.connector import Connector, TeamsError
from interlock.channels.teams.elements import card_of, words
from interlock.channels.teams.routing import Routing
from interlock.channels.view.contents import outcome
from interlock.channels.view.fields import choices_of
from interlock.channels.view.offers import may_take_secret
from interlock.client.async_client import AsyncClient
from interlock.schemas.decisions import Answer, Approve, Decision, Reject
from interlock.schemas.requests import PendingAction

log = logging.getLogger("interlock.teams")

# After five seconds Teams shows an error, and sends the click again.
_ANSWER_WITHIN = 4.2


class _Action(Struct):
    data: dict[str, str]


class _Invoked(Struct):
    action: _Action


class Click:
    """One press of a button. Its answer is shown under the card, to that person alone."""

    def __init__(
        self, connector: Connector, routing: Routing, deployment: Deployment, client: AsyncClient, activity: Activity
    ) -> None:
        self._connector = connector
        self._routing = routing
        self._deployment = deployment
        self._client = client
        self._activity = activity
        self._data = msgspec.convert(activity.value, _Invoked).action.data
        self._press = msgspec.json.decode(self._data.get(PRESS, ""), type=Press)
        self._so_far = replies.UNCONFIRMED

    async def answer(self) -> str:
        try:
            async with asyncio.timeout(_ANSWER_WITHIN):
                return await self._answer()
        except Exception as error:  # the app's people lookup may raise anything
            log.warning("a click on %s was not confirmed: %r", self._press.request, error)
            return self._so_far

    async def _answer(self) -> str:
        press, state = self._press, await self._client.request(self._press.request)
        if state is None or state.action.scope.tenant not in self._routing.tenants:
            return "There is no such request here."
        action, voter = state.action, await self._connector.voter(self._activity)
        known = await self._deployment.people.recognise(voter, action.scope.tenant)
        if press.verb is Verb.REVOKE:
            self._so_far, news = await replies.revoke(self._client, state, known)
            if news:
                await self._announce(news)
            return self._so_far
        decision: Decision
        if known.standing != "member":
            # An outsider's form is not read. Their attempt goes in to be refused and audited.
            decision = Reject() if press.verb is Verb.REJECT else Approve(override=press.verb is Verb.OVERRIDE)
        elif action.fresh_sign_in is not None:
            return "Refused: this needs a fresh sign-in, so decide it in the inbox."
        elif press.verb.asks_for_values(action) and may_take_secret(action, self._deployment):
            return "This may take a credential, so use the inbox and not Teams."
        else:
            try:
                decision = self._decision(action)
            except ValueError as error:
                return f"Too late. {outcome(state.settlement)}" if state.settlement else f"Not accepted: {error}."
        decide = partial(
            self._client.decide, action.id, decision, by=voter, digest=press.digest, idempotency_key=self._activity.id
        )
        await decide(timeout=0)
        self._so_far = replies.STORED
        return replies.in_words(await decide(timeout=_ANSWER_WITHIN))

    def _decision(self, action: PendingAction) -> Decision:
        verb = self._press.verb
        if verb is Verb.CHOOSE:
            return Answer(choices_of(action)[self._press.choice].value)
        return forms.read(verb, [action], typed_in(verb, action, self._data))

    async def _announce(self, news: str) -> None:
        try:
            await self._connector.post(self._activity.place, card_of(words(news)), "A grant is revoked")
        except TeamsError as error:
            log.warning("a revocation was not announced: %s", error)
