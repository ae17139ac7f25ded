"""Buttons and forms. They only send decisions: the approval actor judges them, and its notices redraw the card."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec

from interlock.agents.channel import Deployment
from interlock.channels.slack import modals
from interlock.channels.slack.blocks import Block, plain
from interlock.channels.slack.cards import Press, Verb
from interlock.channels.slack.modals import Opened
from interlock.channels.slack.payloads import Click, Submission
from interlock.channels.slack.replies import Replies
from interlock.channels.slack.routing import Place, Routing
from interlock.channels.slack.workspace import Workspace
from interlock.channels.view.contents import outcome
from interlock.channels.view.fields import FieldError, choices_of
from interlock.channels.view.offers import may_take_secret
from interlock.client.async_client import AsyncClient
from interlock.schemas.decisions import Answer, Approve, Decision, Outcome, Receipt, Reject, Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.requests import RequestState

log = logging.getLogger("interlock.slack")

RECEIPT_TIMEOUT = 10.0

_UNKNOWN = "There is no such request in this workspace."
_UNCONFIRMED = "Interlock could not confirm that, so do not count on it. If the card does not change, try again."
_LEADS = {
    Outcome.ACCEPTED: "Done",
    Outcome.COUNTED: "Counted",
    Outcome.ALREADY_DECIDED: "Too late",
    Outcome.EXPIRED: "Too late",
    Outcome.FORBIDDEN: "Refused",
    Outcome.INVALID: "Not accepted",
    Outcome.UNKNOWN_REQUEST: "Not accepted",
    Outcome.QUEUED: "Not decided yet",
}

Ballot = Callable[..., Awaitable[Receipt]]


class Clicks:
    """`deadline` is when Slack must have its acknowledgement, on the event loop's clock."""

    def __init__(
        self, workspace: Workspace, routing: Routing, deployment: Deployment, client: AsyncClient, replies: Replies
    ) -> None:
        self._workspace = workspace
        self._routing = routing
        self._deployment = deployment
        self._client = client
        self._replies = replies

    async def click(self, click: Click, deadline: float) -> None:
        press = msgspec.json.decode(click.actions[0].value, type=Press)
        opened = Opened(press, Place(click.channel.id, click.message.thread_ts))
        try:
            async with asyncio.timeout_at(deadline):
                reply = await self._click(click, opened)
        except Exception as error:  # the app's people lookup may raise anything
            log.warning("a click on %s was not confirmed: %r", press.request, error)
            reply = _UNCONFIRMED
        if reply:
            self._replies.tell(opened.place, click.user.id, reply)

    async def submit(self, submission: Submission, deadline: float) -> Block | None:
        """A form stays open, with what was typed, unless its decision is stored and not known to be invalid."""
        opened = msgspec.json.decode(submission.view.private_metadata, type=Opened)
        press, user, typed = opened.press, submission.user.id, submission.typed
        first_field = next(iter(typed), "")
        try:
            async with asyncio.timeout_at(deadline):
                state = await self._find(press)
                if state is None:
                    return _field_error(first_field, _UNKNOWN)
                # An edited call may have other approvers than this request has.
                every_group = [f"group:{name}" for name in self._workspace.user_groups]
                edits_call = press.verb is Verb.EDIT and state.action.question is None
                approvers = every_group if edits_call else state.action.approvers or ()
                voter = await self._workspace.voter(user, approvers)
                ballot = self._ballot(press, modals.read(press.verb, state.action, typed), voter, submission.trigger_id)
                await ballot(timeout=0)
        except FieldError as error:
            return _field_error(error.name, error.problem)
        except Exception as error:
            log.warning("a form for %s was not confirmed: %r", press.request, error)
            return _field_error(first_field, _UNCONFIRMED)
        with suppress(InterlockError, TimeoutError):
            async with asyncio.timeout_at(deadline):
                receipt = await ballot(timeout=RECEIPT_TIMEOUT)
            if receipt.outcome is Outcome.INVALID:
                return _field_error(first_field, receipt.message)
        self._replies.later(self._report(ballot, opened.place, user))
        return None

    async def _click(self, click: Click, opened: Opened) -> str | None:
        press, user = opened.press, click.user.id
        state = await self._find(press)
        if state is None:
            return _UNKNOWN
        action = state.action
        voter = await self._workspace.voter(user, action.approvers or ())
        decision: Decision
        if press.verb in (Verb.APPROVE, Verb.ALWAYS):
            decision = Approve(always=press.verb is Verb.ALWAYS)
        elif press.verb is Verb.CHOOSE:
            decision = Answer(choices_of(action)[press.choice].value)
        elif (await self._deployment.people.recognise(voter, action.scope.tenant)).standing == "member":
            return await self._open(click.trigger_id, opened, state)
        elif press.verb is Verb.SHOW:
            return "Refused: only members of this run's tenant may read the whole request."
        else:
            # An outsider gets no form. Their attempt goes in as a guest's, to be refused and audited.
            voter = Voter(voter.name, voter.channel, "guest")
            decision = Reject() if press.verb is Verb.REJECT else Approve()
        ballot = self._ballot(press, decision, voter, click.actions[0].action_ts)
        await ballot(timeout=0)
        self._replies.later(self._report(ballot, opened.place, user))
        return None

    async def _open(self, trigger_id: str, opened: Opened, state: RequestState) -> str | None:
        verb = opened.press.verb
        if state.settlement is not None and verb is not Verb.SHOW:
            return f"Too late. {outcome(state.settlement)}"
        if verb.asks_for_values(state.action) and may_take_secret(state.action, self._deployment):
            return "This may take a credential, so use the inbox and not Slack."
        await self._workspace.open(trigger_id, modals.modal(opened, state))
        return None

    async def _find(self, press: Press) -> RequestState | None:
        state = await self._client.request(press.request)
        return state if state and state.action.scope.tenant in self._routing.tenants else None

    def _ballot(self, press: Press, decision: Decision, voter: Voter, key: str) -> Ballot:
        """However often it is called, it is one decision with one receipt."""
        return partial(self._client.decide, press.request, decision, by=voter, digest=press.digest, idempotency_key=key)

    async def _report(self, ballot: Ballot, place: Place, user: str) -> None:
        try:
            receipt = await ballot(timeout=RECEIPT_TIMEOUT)
            text = f"{_LEADS[receipt.outcome]}: {receipt.message}."
        except InterlockError:
            text = "Your decision is stored, but its outcome is not known yet. The card will show it."
        await self._replies.send(place, user, text)


def _field_error(block_id: str, message: str) -> Block:
    return {"response_action": "errors", "errors": {block_id: plain(message, 500)["text"]}}
