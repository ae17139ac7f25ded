"""Who is mailed, and when."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from email.message import EmailMessage
from email.utils import formataddr, formatdate, getaddresses
from typing import Any

import msgspec
from msgspec import Struct

from interlock.agents.channel import Channel, DeliveryError, Deployment
from interlock.agents.checks import check_flag, checked_address, import_extra, names
from interlock.channels.email import letters
from interlock.channels.email.server import Server
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.public_url import public_url
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.scope import DEFAULT_TENANT, Scope
from interlock.schemas.text import person_key

log = logging.getLogger("interlock.channel")

URL_VARIABLE = "SMTP_URL"
_LEADS = {NoticeKind.REQUEST_REMINDED: "This still waits.", NoticeKind.REQUEST_ESCALATED: "This has been escalated."}
_KINDS = (NoticeKind.REQUEST_OPENED, NoticeKind.REQUEST_SETTLED, *_LEADS)
_AT_ONCE = 50  # recipients; servers need take no more than 100
_MEMORY = "mail"


class _Letter(Struct):
    """`thread` is the id of the first mail about its requests, and `to` is whom it has yet to reach."""

    id: str
    thread: str
    subject: str
    text: str
    to: list[str]


class _Mailed(Struct):
    thread: str
    subject: str
    to: list[str]


class _Memory(Struct):
    """What a run's notes hold."""

    mailed: dict[str, _Mailed] = {}  # by open request
    unsent: list[_Letter] = []
    taken: str = ""  # the last notice that has been turned into letters


class Email(Channel):
    """Mails each request to its approvers who have a `Person(email=)`, and to `to`: addresses, or lists by tenant.

    `url` defaults to `SMTP_URL`. Without `details`, a mail holds only a title and a link.
    """

    def __init__(
        self,
        sender: str,
        *,
        to: str | Collection[str] | Mapping[str, str | Collection[str]] = (),
        url: str | None = None,
        details: bool = True,
    ) -> None:
        import_extra("aiosmtplib", extra="email", needed_by="Email")
        check_flag("Email.details", details)
        found = getaddresses([sender]) if isinstance(sender, str) and sender.strip().isprintable() else []
        name, address = found[0] if len(found) == 1 else ("", "")
        self._sender = checked_address("Email.sender", address or sender)
        self._from = formataddr((name, self._sender))
        by_tenant = to if isinstance(to, Mapping) else {DEFAULT_TENANT: to}
        self._to = {tenant: _addresses(given) for tenant, given in by_tenant.items()}
        self._given = None if url is None else Server.at("Email.url", url)
        self._details = details

    def attach(self, deployment: Deployment) -> None:
        self._people = deployment.people

    def check(self) -> None:
        self._server()
        if not public_url():
            raise ConfigurationError("e-mail links to the inbox, so set INTERLOCK_PUBLIC_URL to its address")

    def wants(self, kind: NoticeKind, *, agent: str, scope: Scope, metadata: dict[str, Any]) -> bool:
        return kind in _KINDS

    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        memory = msgspec.json.decode(notes.get(_MEMORY, "{}"), type=_Memory)
        try:
            if memory.taken != notice.id and notice.request is not None:
                await self._write(notice, notice.request, memory)
                memory.taken = notice.id
            while memory.unsent and not (notice.more and notice.kind is NoticeKind.REQUEST_SETTLED):
                await self._send_first(memory.unsent)
        finally:
            notes[_MEMORY] = dumps(memory)

    async def _write(self, notice: Notice, state: RequestState, memory: _Memory) -> None:
        action, mailed = state.action, memory.mailed.get(state.action.id)
        if state.settlement is not None:
            if mailed and notice.kind is NoticeKind.REQUEST_SETTLED:
                del memory.mailed[action.id]
                text = letters.closing(action, state.settlement, details=self._details)
                self._add_outcome(memory.unsent, _Letter(notice.id, mailed.thread, mailed.subject, text, mailed.to))
        elif mailed is None or notice.kind in _LEADS:
            if not (to := await self._recipients(action)):
                log.warning("nobody is mailed about %s: no approver's address is known, and to= has none", action.id)
                return
            # One mail for the requests of a turn that go to the same people.
            others = notice.run.interrupt.pendings if notice.run.interrupt and mailed is None else ()
            fresh = [each for each in others if each.id not in (action.id, *memory.mailed)]
            actions = [action, *[each for each in fresh if await self._recipients(each) == to]]
            mailed = mailed or _Mailed(notice.id, letters.subject_of(actions), [])
            text = letters.asking(actions, details=self._details, lead=_LEADS.get(notice.kind, ""))
            memory.unsent.append(_Letter(notice.id, mailed.thread, mailed.subject, text, to))
            mailed = _Mailed(mailed.thread, mailed.subject, sorted({*mailed.to, *to}))
            memory.mailed |= {each.id: mailed for each in actions}

    @staticmethod
    def _add_outcome(unsent: list[_Letter], letter: _Letter) -> None:
        """Outcomes that come together go in one mail."""
        if unsent and (unsent[-1].thread, unsent[-1].to) == (letter.thread, letter.to):
            unsent[-1].text += f"\n\n\n{letter.text}"
        else:
            unsent.append(letter)

    async def _recipients(self, action: PendingAction) -> list[str]:
        """Those who are asked and have not voted. The run's own user is mailed only if it is for them alone."""
        tenant, user = action.scope.tenant, person_key(action.scope.user or "")
        asked = [*(action.approvers or ()), *([user] if user and action.question and action.question.plain else [])]
        people, found = self._people, {}
        for approver in asked:
            is_group = approver.startswith("group:")
            for name in await people.members(approver.removeprefix("group:"), tenant) if is_group else [approver]:
                voter = await people.recognise(Voter(name, standing="member"), tenant)
                if (not is_group or voter.is_among((approver,))) and (to := await people.address_of(voter, tenant)):
                    found[voter.name] = to
        if user and len(found) > 1 and not (action.question and action.question.plain):
            found.pop((await people.recognise(Voter(user, standing="guest"), tenant)).name, None)
        return sorted({*self._to.get(tenant, ()), *(found[name] for name in found if name not in action.votes)})

    async def _send_first(self, unsent: list[_Letter]) -> None:
        letter, later = unsent[0], []
        try:
            while batch := letter.to[:_AT_ONCE]:
                refused = await self._server().send(self._message(letter, batch), self._sender, batch)
                letter.to = letter.to[len(batch) :]
                later += [address for address, code in refused.items() if code < 500]
                for address in refused.keys() - later:
                    log.error("the mail server refuses %s (%d), who is not told", address, refused[address])
        except DeliveryError as error:
            if error.permanent:
                del unsent[0]
            raise
        finally:
            letter.to = [*later, *letter.to]
        if later:
            raise DeliveryError(f"the mail server cannot take mail for {len(later)} of the recipients yet")
        del unsent[0]

    def _message(self, letter: _Letter, to: Sequence[str]) -> EmailMessage:
        """Its id is the same at each try, so that a mail program can drop a repeat."""
        own, first = (f"<{fingerprint(each)}@{self._sender.rpartition('@')[2]}>" for each in (letter.id, letter.thread))
        message = EmailMessage()
        message["From"], message["To"], message["Date"] = self._from, ", ".join(to), formatdate(usegmt=True)
        message["Subject"], message["Message-ID"] = ("" if own == first else "Re: ") + letter.subject, own
        if own != first:
            message["In-Reply-To"] = message["References"] = first
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(letter.text, cte="quoted-printable")
        return message

    def _server(self) -> Server:
        if self._given is not None:
            return self._given
        if not os.environ.get(URL_VARIABLE, "").strip():
            raise ConfigurationError(f"Email has no server; pass url= or set {URL_VARIABLE}")
        try:
            return Server.at(URL_VARIABLE, os.environ[URL_VARIABLE])
        except ValueError as error:
            raise ConfigurationError(str(error)) from None


def _addresses(given: str | Collection[str]) -> list[str]:
    return [
        checked_address("Email.to", each) for each in names("Email.to", [given] if isinstance(given, str) else given)
    ]
