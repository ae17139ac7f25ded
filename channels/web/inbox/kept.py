"""A decision that waits while its maker signs in again. It stays on the server, since it may hold a credential."""

import secrets

import msgspec
from litestar.exceptions import NotFoundException
from msgspec import Struct

from interlock.channels.view.edits import Line
from interlock.channels.view.fields import Form
from interlock.channels.web.access import Identity
from interlock.client import sign_ins
from interlock.schemas.codec import fingerprint

_KEPT_SECONDS = 15 * 60


class Kept(Struct, frozen=True):
    """`form` was posted to `path`, from the page `back`. `diff` and `said` show it, without its secrets."""

    id: str
    form: dict[str, str]
    path: str
    back: str
    diff: list[Line]
    said: list[tuple[str, str]]


async def keep(
    identity: Identity, form: Form, path: str, back: str, diff: list[Line], said: list[tuple[str, str]]
) -> Kept:
    decision, connection = Kept(secrets.token_hex(16), dict(form), path, back, diff, said), identity.client.connection
    await sign_ins.keep(connection, _name(identity, decision.id), connection.vault.keep(decision), _KEPT_SECONDS)
    return decision


async def find(identity: Identity, kept_id: str) -> Kept | None:
    connection = identity.client.connection
    kept = await sign_ins.kept(connection, _name(identity, kept_id))
    return msgspec.convert(connection.vault.open(kept), Kept) if kept else None


async def unsent_at(identity: Identity, address: str) -> Kept | None:
    """The decision that an address names, if it was made on that very page."""
    page, _, kept_id = address.rpartition("draft=")
    decision = await find(identity, kept_id) if page else None
    if decision is None or decision.back != page[:-1]:
        return None
    return None if await sign_ins.kept(identity.client.connection, _name(identity, f"{kept_id} sent")) else decision


async def require(identity: Identity, kept_id: str) -> Kept:
    if decision := await find(identity, kept_id):
        return decision
    raise NotFoundException("Your decision was not sent. It waited too long, or was made under another name")


async def form_of(identity: Identity, kept_id: str, path: str) -> Form:
    decision = await require(identity, kept_id)
    if decision.path != path:
        raise NotFoundException("That decision was about something else")
    # It stays, so that a second click gets the first one's receipt.
    await sign_ins.keep(identity.client.connection, _name(identity, f"{kept_id} sent"), "yes", _KEPT_SECONDS)
    return decision.form


def _name(identity: Identity, kept_id: str) -> str:
    return fingerprint(identity.token.tenant, identity.token.person, kept_id)
