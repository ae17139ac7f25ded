"""Links that sign in."""

from interlock.client.blocking import Client
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.tokens import LINK_LABEL, Right

LINK_SECONDS = 15 * 60


def sign_in_link(client: Client, base_url: str, person: str, tenant: str = DEFAULT_TENANT) -> str:
    """A link that signs in as an operator of the tenant. It works once, within 15 minutes."""
    rights = (Right.READ, Right.DECIDE, Right.AUDIT, Right.OPERATOR)
    issued = client.tokens.create(person, rights=rights, tenant=tenant, expires_in=LINK_SECONDS, label=LINK_LABEL)
    return f"{base_url.rstrip('/')}/sign-in#token={issued.secret}"
