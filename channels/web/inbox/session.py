"""Who is visiting. The cookie holds a session, which is checked at every request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from litestar import Response
from litestar.exceptions import NotAuthorizedException
from msgspec import structs

from interlock.channels.view import contents
from interlock.channels.view.edits import Line
from interlock.channels.view.fields import Form
from interlock.channels.web.access import Access, Identity, access_of
from interlock.channels.web.inbox import kept
from interlock.channels.web.inbox.browser import (
    SESSION_COOKIE,
    WebRequest,
    asked_for,
    csrf_of,
    leading_to,
    own_form,
    secret_in,
)
from interlock.channels.web.inbox.oidc.register import register_in
from interlock.channels.web.inbox.rendering import page
from interlock.client import sign_ins
from interlock.schemas.authority import is_fresh
from interlock.schemas.decisions import Answer, Decision, Reject
from interlock.schemas.ids import locate_request, parse_request_id, parse_run_id
from interlock.schemas.requests import RequestState
from interlock.schemas.tokens import LINK_LABEL, Right, Token

__all__ = ["Detour", "Visit", "WebRequest", "session_of", "tenant_behind"]


class Detour(NotAuthorizedException):
    """The visitor must go by another page first."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address


@dataclass(frozen=True)
class Visit:
    """A request from someone who is signed in and may read. `tenants` are those that they can choose from."""

    request: WebRequest
    identity: Identity
    tenants: tuple[str, ...] = ()
    draft: kept.Kept | None = None

    @classmethod
    async def of(cls, request: WebRequest) -> "Visit":
        access = access_of(request)
        token, tenants = await session_of(request)
        identity = access.identity(token, "inbox")
        identity.require(Right.READ)
        elsewhere = set(tenants) - {token.tenant}
        if elsewhere and request.method == "GET" and await tenant_behind(access, request.url.path) in elsewhere:
            raise Detour(leading_to("/tenants", asked_for(request)))
        draft = await kept.unsent_at(identity, asked_for(request))
        request.state.visit = visit = cls(request, identity, tenants, draft)  # so that an error's page says who it is
        return visit

    async def form(self) -> Form:
        form = await own_form(self.request, SESSION_COOKIE)
        return await kept.form_of(self.identity, form["kept"], self.request.url.path) if "kept" in form else form

    async def require_fresh(
        self, decision: Decision, form: Form, back: str, *states: RequestState | None, diff: Sequence[Line] = ()
    ) -> None:
        """Keeps the form and sends the visitor to sign in again, if the worker would refuse it for that."""
        limits = [state.action.fresh_sign_in for state in states if state and not state.settlement]
        within = min(filter(None, limits), default=None)
        now = sign_ins.now(self.identity.client.connection)
        if within and not isinstance(decision, Reject) and not is_fresh(self.identity.voter, within, now):
            said = (
                []
                if diff and isinstance(decision, Answer)
                else list(contents.said(decision, next(filter(None, states)).action))
            )
            draft = await kept.keep(self.identity, form, self.request.url.path, back, list(diff), said)
            raise Detour(leading_to("/sign-in", f"/drafts/{draft.id}", within=within))

    def page(self, template: str, status: int = 200, **context: Any) -> Response[str]:
        token, csrf = self.identity.token, csrf_of(self.request.cookies[SESSION_COOKIE])
        own = {"choice_of_tenants": len(self.tenants) > 1, "kept": self.draft}
        return page(template, status, visitor=token, csrf=csrf, path=self.request.url.path, **own | context)


async def session_of(request: WebRequest) -> tuple[Token, tuple[str, ...]]:
    """The session with the rights that its person has today, and their tenants."""
    access = access_of(request)
    tokens, register = access.client.tokens, register_in(access.deployment)
    token = await tokens.verify(secret_in(request))
    # A link works once, at sign-in. Taken here, it would work any number of times without being spent.
    if token is None or token.label == LINK_LABEL or (token.made_from and not await tokens.get(token.made_from)):
        raise NotAuthorizedException
    if token.account is None and (register is None or register.settings.allow_tokens):
        return token, ()
    if register is None or token.account is None or (account := await register.find(id=token.account)) is None:
        raise NotAuthorizedException
    account = await register.current(account)
    if token.tenant not in account.rights or token.created_at < account.since:
        raise NotAuthorizedException
    return structs.replace(token, rights=account.rights[token.tenant]), tuple(account.rights)


async def tenant_behind(access: Access, address: str) -> str | None:
    """Whose run or request a page is about."""
    named = [*address.partition("?")[0].split("/"), ""][2]
    run_id = locate_request(request_id)[0] if (request_id := parse_request_id(named)) else parse_run_id(named)
    head = await access.client.connection.load(run_id) if run_id else None
    return head.run.scope.tenant if head else None
