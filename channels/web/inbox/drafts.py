"""A decision that waits while its maker signs in again. It stays on the server, since it may hold a credential."""

import secrets

import msgspec
from litestar.exceptions import NotFoundException
from msgspec import Struct

from interlock.channels.view.fields import Form
from interlock.channels.web.access import Identity
from interlock.client import sign_ins
from interlock.schemas.codec import fingerprint

_KEPT_SECONDS = 15 * 60


class Draft(Struct, frozen=True):
    """`form` was posted to `path`, from the page `back`."""

    id: str
    form: dict[str, str]
    path: str
    back: str


async def keep(identity: Identity, form: Form, path: str, back: str) -> Draft:
    draft, connection = Draft(secrets.token_hex(16), dict(form), path, back), identity.client.connection
    await sign_ins.keep(connection, _name(identity, draft.id), connection.vault.keep(draft), _KEPT_SECONDS)
    return draft


async def find(identity: Identity, draft_id: str | None) -> Draft | None:
    connection = identity.client.connection
    kept = await sign_ins.kept(connection, _name(identity, draft_id)) if draft_id else None
    return msgspec.convert(connection.vault.open(kept), Draft) if kept else None


async def require(identity: Identity, draft_id: str) -> Draft:
    if draft := await find(identity, draft_id):
        return draft
    raise NotFoundException("Your decision was not sent. It waited too long, or was made under another name")


async def form_of(identity: Identity, draft_id: str, path: str) -> Form:
    draft = await require(identity, draft_id)
    if draft.path != path:
        raise NotFoundException("That decision was about something else")
    return draft.form


def _name(identity: Identity, draft_id: str) -> str:
    return fingerprint(identity.token.tenant, identity.token.person, draft_id)
