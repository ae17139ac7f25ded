"""The trip to the provider and back. Each has a sealed cookie of its own, so any tab and any server can finish it."""

from contextlib import suppress
from typing import Any

import msgspec
from litestar import Response, get
from litestar.exceptions import NotAuthorizedException, NotFoundException
from msgspec import Struct

from interlock.channels.web.access import access_of
from interlock.channels.web.inbox import browser
from interlock.channels.web.inbox.browser import WebRequest, own_page, redirect
from interlock.channels.web.inbox.oidc.claims import Claims, Refused
from interlock.channels.web.inbox.oidc.register import Register, register_in
from interlock.channels.web.inbox.session import session_of, tenant_behind
from interlock.channels.web.inbox.signing_in import demanded, enter, new_session, sign_in_form
from interlock.client import sign_ins
from interlock.schemas.accounts import ProviderUnavailableError
from interlock.schemas.errors import ConfigurationError, RedisUnavailableError
from interlock.schemas.public_url import public_url
from interlock.schemas.tokens import Token

_CALLBACK = "/sign-in/callback"
_COOKIE = "interlock_trip_"
_TRIP_SECONDS = 15 * 60
_MOST_TRIPS = 8
_LONGEST_ADDRESS = 2400  # a browser drops a cookie above 4 KiB


class _Trip(Struct, frozen=True):
    state: str
    nonce: str
    verifier: str
    destination: str
    within: int | None
    began_at: float


@get("/sign-in/start")
async def start(request: WebRequest) -> Response[Any]:
    destination, within = own_page(request.query_params.get("next", "")), demanded(request)
    again = within is not None or "again" in request.query_params
    try:
        begun = await _register(request).provider.begin(public_url() + _CALLBACK, max_age=within, again=again)
    except ProviderUnavailableError as error:
        return sign_in_form(request, destination, 502, f"{error}.", within)
    if len(destination) > _LONGEST_ADDRESS:
        destination = destination.partition("?")[0][:_LONGEST_ADDRESS]
    connection, response = access_of(request).client.connection, redirect(begun["url"])
    trip = _Trip(begun["state"], begun["nonce"], begun["code_verifier"], destination, within, sign_ins.now(connection))
    for abandoned in [name for name in request.cookies if name.startswith(_COOKIE)][: 1 - _MOST_TRIPS]:
        response.delete_cookie(abandoned, path="/sign-in")
    sealed = connection.vault.seal(trip)
    return browser.with_cookie(response, request, _COOKIE + trip.state, sealed, _TRIP_SECONDS, "/sign-in")


@get(_CALLBACK)
async def finish(request: WebRequest) -> Response[Any]:
    register, trip = _register(request), _trip_of(request)
    if trip is None:
        problem = f"That sign-in is over, took too long, or was not begun in this browser at {public_url()}."
        return sign_in_form(request, "/", 400, problem)
    try:
        response = await _let_in(request, register, trip)
    except (Refused, ProviderUnavailableError) as error:
        status = 403 if isinstance(error, Refused) else 502
        response = sign_in_form(request, trip.destination, status, f"{error}.", trip.within)
    except RedisUnavailableError:
        response = sign_in_form(request, trip.destination, 503, "Redis is not answering. Try again.", trip.within)
    response.delete_cookie(_COOKIE + trip.state, path="/sign-in")
    return response


ROUTES = (start, finish)


async def _let_in(request: WebRequest, register: Register, trip: _Trip) -> Response[Any]:
    query, access, issuer = request.query_params, access_of(request), register.settings.issuer
    if query.get("iss", issuer).rstrip("/") != issuer.rstrip("/"):
        raise Refused("That answer came from another provider")
    if "code" not in query:
        reason = ": ".join(filter(None, (query.get("error", "no code"), query.get("error_description"))))
        raise Refused(f"The provider refused the sign-in ({reason:.300})")
    tokens = await register.provider.redeem(query["code"], public_url() + _CALLBACK, trip.verifier)
    claims = await register.provider.claims(tokens, nonce=trip.nonce)
    account = await register.enrol(claims, tokens)
    signed_in_at = _signed_in_at(claims, trip, sign_ins.now(access.client.connection))
    likely = [await tenant_behind(access, trip.destination), await _tenant_before(request)]
    tenant, destination = next((each for each in likely if each in account.rights), None), trip.destination
    if tenant is None:
        tenant = min(account.rights)
        destination = browser.leading_to("/tenants", destination) if len(account.rights) > 1 else destination
    holder = Token(
        id="",
        person=await access.deployment.people.listed_name(account.names) or account.name,
        tenant=tenant,
        rights=account.rights[tenant],
        created_at=0,
        signed_in_at=signed_in_at,
        account=account.id,
    )
    return await enter(request, new_session(access.client, holder), destination)


def _signed_in_at(claims: Claims, trip: _Trip, now: float) -> float | None:
    stated = claims.id_token.get("auth_time") or 0
    if trip.within is not None and not stated:
        raise Refused("The provider did not say when you signed in. It must send `auth_time` in its ID tokens")
    if trip.within is not None and now - stated > trip.within + 1:  # it is in whole seconds
        raise Refused("The provider did not have you sign in again, or its clock is behind")
    return min(stated, now) if stated else None


async def _tenant_before(request: WebRequest) -> str | None:
    with suppress(NotAuthorizedException):
        return (await session_of(request))[0].tenant
    return None


def _trip_of(request: WebRequest) -> _Trip | None:
    connection, state = access_of(request).client.connection, request.query_params.get("state", "")
    sealed = request.cookies.get(_COOKIE + state, "")
    if sealed.partition(":")[0] not in connection.vault.names:  # the vault would also open plain text
        return None
    with suppress(ConfigurationError, ValueError):
        trip = msgspec.convert(connection.vault.open(sealed), _Trip)
        if trip.state == state and sign_ins.now(connection) - trip.began_at < _TRIP_SECONDS:
            return trip
    return None


def _register(request: WebRequest) -> Register:
    if register := register_in(access_of(request).deployment):
        return register
    raise NotFoundException("This inbox has no identity provider")
