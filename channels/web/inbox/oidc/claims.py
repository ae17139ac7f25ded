"""From a provider's claims to a name, groups and rights."""

from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import structs

from interlock.agents.people import People
from interlock.channels.web.inbox.oidc.settings import MEMBER, OIDC
from interlock.schemas.accounts import SLACK_PREFIX, TEAMS_PREFIX, Account, Rights, joined
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.scope import DEFAULT_TENANT, check_name
from interlock.schemas.text import person_key


class Refused(InterlockError):
    """The provider, or what it says, does not let this person in. The message is for them."""


class Claims(NamedTuple):
    id_token: dict[str, Any]
    userinfo: dict[str, Any]

    def values(self, name: str | None) -> list[str]:
        """Userinfo is the newer. A name with dots may also be a path, as in `realm_access.roles`."""
        found: Any = self.id_token | self.userinfo
        for part in [name] if name is None or name in found else name.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        return [str(each) for each in (found if isinstance(found, list) else [found]) if type(each) in (str, int)]

    @property
    def verified_email(self) -> str | None:
        """One that is not ASCII could fold to another person's."""
        for source in self:
            verified = any(source.get(flag) in (True, "true") for flag in ("email_verified", "xms_edov"))
            if verified and isinstance(email := source.get("email"), str) and email.isascii() and "@" in email:
                return person_key(email)
        return None

    @property
    def entra_id(self) -> str | None:
        """Only from Entra, whose issuer holds the directory's id. Elsewhere `oid` may mean anything."""
        token = self.id_token
        return str(token["oid"]) if token.get("oid") and token.get("tid") in token["iss"].split("/")[3:4] else None


async def identified(id: str, known: Account | None, claims: Claims, settings: OIDC, people: People) -> Account:
    """An account keeps its first name, or a new address would be a second vote."""
    slack = next(iter(claims.values(settings.slack_claim)), None)
    account = structs.replace(
        known or Account(id=id, name=""),
        email=claims.verified_email,
        slack=slack and person_key(SLACK_PREFIX + slack),
        teams=claims.entra_id and person_key(TEAMS_PREFIX + claims.entra_id),
        released=False,
    )
    if known is not None and not known.released:
        return account
    stated = _stated_name(claims, settings)
    name = await people.listed_name([*filter(None, (account.teams, account.slack, stated, account.email))])
    name = name or stated or account.email or account.teams
    if not name:
        raise Refused(
            "The provider gave no verified e-mail address for you. Verify yours there, or have `name_claim` set"
        )
    return structs.replace(account, name=name)


async def entitled(account: Account, claims: Claims, settings: OIDC, people: People) -> Account:
    groups = _groups(claims, settings)
    name = await people.listed_name(account.names) or account.name
    person = await people.person(name)
    tenants = [tenant for tenant in claims.values(settings.tenants_claim) if _is_name(tenant)]
    given: list[Rights] = [dict.fromkeys([*tenants, *(person.tenants or [DEFAULT_TENANT] if person else ())], MEMBER)]
    for tenant, who, rights in settings.roles:
        listed_groups = tuple(person.groups) if person and person.belongs_to(tenant) else ()
        if any(Voter(each, groups=groups + listed_groups).is_among(who) for each in (name, *account.names)):
            given.append({tenant: rights})
    only = person.tenants if person else ()
    return account.granted({each: held for each, held in joined(*given).items() if each in only or not only}, groups)


def _stated_name(claims: Claims, settings: OIDC) -> str | None:
    if settings.name_claim is None:
        return None
    found = [claims.verified_email or ""] if settings.name_claim == "email" else claims.values(settings.name_claim)
    name = person_key(found[0]) if len(found) == 1 else ""
    if not _is_name(name) or name.startswith(("group:", "*", SLACK_PREFIX, TEAMS_PREFIX)):
        raise Refused(f"The provider gave no verified, usable name for you in the claim `{settings.name_claim}`")
    return name


def _groups(claims: Claims, settings: OIDC) -> tuple[str, ...]:
    groups, token = claims.values(settings.groups_claim), claims.id_token
    left_out = settings.groups_claim in token.get("_claim_names", ()) or (
        settings.groups_claim == "groups" and token.get("hasgroups")
    )
    if left_out and not groups:
        raise Refused(
            "You are in more groups than the provider will list. Have it send only the groups that are assigned to "
            'this application, or use app roles with `groups_claim="roles"`'
        )
    renamed = {person_key(sent): name for sent, name in settings.group_names.items()}
    return tuple(dict.fromkeys(person_key(renamed.get(person_key(group), group)) for group in groups))


def _is_name(name: str) -> bool:
    with suppress(ValueError):
        check_name("name", name)
        return True
    return False
