"""Buttons and forms. They only send decisions: the approval actor judges them, and its notices redraw the card."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec

from interlock.agents.channel import Deployment
from interlock.channels.messaging import grant_form
from interlock.channels.messaging.replies import STORED, UNCONFIRMED, in_words, revoke
from interlock.channels.slack import modals
from interlock.channels.slack.blocks import MESSAGE_LENGTH, Block, cut, plain
from interlock.channels.slack.modals import Opened
from interlock.channels.slack.payloads import Click, Submission
from interlock.channels.slack.presses import Press, Verb, joint_digest
from interlock.channels.slack.replies import Replies
from interlock.channels.slack.routing import Place, Routing
from interlock.channels.slack.workspace import Workspace
from interlock.channels.view.contents import outcome
from interlock.channels.view.fields import FieldError, choices_of
from interlock.channels.view.offers import may_take_secret
from interlock.channels.view.text import one_line
from interlock.client.async_client import AsyncClient
from interlock.schemas.decisions import Answer, Approve, Decision, Outcome, Receipt, Reject, Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.requests import PendingAction, RequestState

log = logging.getLogger("interlock.slack")

RECEIPT_TIMEOUT = 10.0

_UNKNOWN = "There is no such request in this workspace."
_APPROVING = (Verb.APPROVE, Verb.APPROVE_ALL, Verb.ALWAYS)
_READING = (Verb.SHOW, Verb.OPEN)

Ballot = Callable[..., Awaitable[Receipt]]
Ballots = dict[str, Ballot]  # by what stands before its receipt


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
        opened = _opened_by(click)
        try:
            async with asyncio.timeout_at(deadline):
                reply = await self._click(click, opened)
        except Exception as error:  # the app's people lookup may raise anything
            log.warning("a click on %s was not confirmed: %r", opened.press.request, error)
            reply = UNCONFIRMED
        if reply:
            self._replies.tell(opened.in_sight, click.user.id, reply, click.view.id if click.view else None)

    async def submit(self, submission: Submission, deadline: float) -> Block | None:
        """A form stays open, with what was typed, unless its decision is stored and not known to be invalid."""
        opened = msgspec.json.decode(submission.view.private_metadata, type=Opened)
        press, user, typed = opened.press, submission.user.id, submission.typed
        # The worker judges only a grant's condition; the rest of that form is checked here.
        blamed = (
            grant_form.WHEN.name
            if grant_form.WHEN.name in typed and press.verb is Verb.GRANT
            else next(iter(typed), "")
        )
        try:
            async with asyncio.timeout_at(deadline):
                if not (actions := [state.action for state in await self._find(press)]):
                    return _field_error(blamed, _UNKNOWN)
                voter = await self._voter(user, press.verb, actions)
                decision = modals.read(press.verb, actions, typed)
                ballots = self._ballots(press, actions, decision, voter, submission.trigger_id)
                await _cast(ballots, timeout=0)
        except FieldError as error:
            return _field_error(error.name, error.problem)
        except Exception as error:
            log.warning("a form for %s was not confirmed: %r", press.request, error)
            return _field_error(blamed, UNCONFIRMED)
        with suppress(InterlockError, TimeoutError):
            async with asyncio.timeout_at(deadline):
                receipts = await _cast(ballots, timeout=RECEIPT_TIMEOUT)
            if all(receipt.outcome is Outcome.INVALID for receipt in receipts):
                return _field_error(blamed, receipts[0].message)
        self._replies.later(self._report(ballots, opened.in_sight, user))
        return None

    async def _click(self, click: Click, opened: Opened) -> str | None:
        press, user = opened.press, click.user.id
        if not (states := await self._find(press)):
            return _UNKNOWN
        actions = [state.action for state in states]
        voter = await self._voter(user, press.verb, actions)
        decision: Decision
        if press.verb in _APPROVING and not any(action.require_note for action in actions):
            decision = Approve(always=press.verb is Verb.ALWAYS)
        elif press.verb is Verb.CHOOSE:
            decision = Answer(choices_of(actions[0])[press.choice].value)
        elif press.verb is Verb.REVOKE:
            return await self._revoke(states[0], voter, opened.place)
        elif (await self._deployment.people.recognise(voter, actions[0].scope.tenant)).standing == "member":
            return await self._open(click, opened, states)
        elif press.verb in _READING:
            return "Refused: only members of this run's tenant may read the whole request."
        else:
            # An outsider gets no form. Their attempt goes in as a guest's, to be refused and audited.
            voter, rejects = Voter(voter.name, voter.channel, "guest"), press.verb in (Verb.REJECT, Verb.REJECT_ALL)
            decision = Reject() if rejects else Approve(override=press.verb is Verb.OVERRIDE)
        ballots = self._ballots(press, actions, decision, voter, click.actions[0].action_ts)
        await _cast(ballots, timeout=0)
        self._replies.later(self._report(ballots, opened.in_sight, user, click.view.id if click.view else None))
        return None

    async def _open(self, click: Click, opened: Opened, states: list[RequestState]) -> str | None:
        verb, first = opened.press.verb, states[0]
        if verb in _READING:
            view = modals.reader(opened, first, self._deployment)
        elif first.settlement is not None and all(state.settlement for state in states):
            return f"Too late. {outcome(first.settlement) if len(states) == 1 else 'These calls are all settled.'}"
        elif verb.asks_for_values(first.action) and may_take_secret(first.action, self._deployment):
            return "This may take a credential, so use the inbox and not Slack."
        else:
            view = modals.modal(opened, *states)
        if click.view:
            await self._workspace.replace(click.view.id, view)
        else:
            await self._workspace.open(click.trigger_id, view)
        return None

    async def _revoke(self, state: RequestState, voter: Voter, place: Place) -> str:
        voter = await self._deployment.people.recognise(voter, state.action.scope.tenant)
        reply, news = await revoke(self._client, state, voter)
        if news:
            self._replies.announce(place, "A grant is revoked", news)
        return reply

    async def _find(self, press: Press) -> list[RequestState]:
        """The requests that the button was drawn for, or none."""
        found = await asyncio.gather(*map(self._client.request, press.calls or [press.request]))
        states = [state for state in found if state and state.action.scope.tenant in self._routing.tenants]
        as_shown = not press.calls or press.digest == joint_digest(state.action.digest for state in states)
        return states if as_shown else []

    async def _voter(self, user: str, verb: Verb, actions: list[PendingAction]) -> Voter:
        named = {name for action in actions for name in action.approvers or ()}
        if verb in (Verb.OVERRIDE, Verb.REVOKE):
            named.update(actions[0].break_glass)
        elif verb is Verb.EDIT and actions[0].question is None:  # the edited call may have other approvers
            named.update(f"group:{name}" for name in self._workspace.user_groups)
        return await self._workspace.voter(user, named)

    def _ballots(
        self, press: Press, actions: list[PendingAction], decision: Decision, voter: Voter, key: str
    ) -> Ballots:
        """However often one is called, it is one decision with one receipt."""
        decide = partial(self._client.decide, decision=decision, by=voter, idempotency_key=key)
        if not press.calls:
            return {"": partial(decide, press.request, digest=press.digest)}
        return {
            f"{press.calls[each.id]}. {one_line(each.tool_name)}: ": partial(decide, each.id, digest=each.digest)
            for each in actions
        }

    async def _report(self, ballots: Ballots, places: list[Place], user: str, view_id: str | None = None) -> None:
        told = await asyncio.gather(*map(_receipt_in_words, ballots.values()))
        lines = (cut(label + text, MESSAGE_LENGTH // len(told) - 1) for label, text in zip(ballots, told, strict=True))
        await self._replies.send(places, user, "\n".join(lines), view_id)


def _opened_by(click: Click) -> Opened:
    press = msgspec.json.decode(click.actions[0].value, type=Press)
    if click.view:
        return msgspec.structs.replace(msgspec.json.decode(click.view.private_metadata, type=Opened), press=press)
    assert click.channel is not None and click.message is not None
    return Opened(press, Place(click.channel.id, click.message.thread_ts), click.message.also_in_channel)


async def _cast(ballots: Ballots, *, timeout: float) -> list[Receipt]:
    return await asyncio.gather(*(ballot(timeout=timeout) for ballot in ballots.values()))


async def _receipt_in_words(ballot: Ballot) -> str:
    try:
        receipt = await ballot(timeout=RECEIPT_TIMEOUT)
    except InterlockError:
        return STORED
    return in_words(receipt)


def _field_error(block_id: str, message: str) -> Block:
    return {"response_action": "errors", "errors": {block_id: plain(message, 500)["text"]}}
