"""People: one identity across channels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import structs

from interlock.agents.callbacks import call_within
from interlock.agents.checks import checked_address, names
from interlock.schemas.accounts import SLACK_PREFIX, TEAMS_PREFIX, Account
from interlock.schemas.decisions import Voter
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.text import person_key

__all__ = ["SLACK_PREFIX", "TEAMS_PREFIX", "People", "PeopleLookup", "Person", "SignIn"]


@dataclass(frozen=True)
class Person:
    """`slack` is a Slack user id, and `teams` an Entra object id.

    Groups count only in `tenants`; with none listed, in the default tenant.
    """

    slack: str | None = None
    groups: Collection[str] = ()
    tenants: Collection[str] = ()
    teams: str | None = None
    email: str | None = None

    def __post_init__(self) -> None:
        if self.teams is not None:
            object.__setattr__(self, "teams", names("Person.teams", [self.teams])[0].lower())
        if self.email is not None:
            object.__setattr__(self, "email", checked_address("Person.email", self.email))
        if self.slack is not None:
            object.__setattr__(self, "slack", names("Person.slack", [self.slack])[0].upper())
        object.__setattr__(self, "groups", tuple(map(person_key, names("Person.groups", self.groups))))
        object.__setattr__(self, "tenants", names("Person.tenants", self.tenants))

    def belongs_to(self, tenant: str) -> bool:
        return tenant in (self.tenants or (DEFAULT_TENANT,))


class PeopleLookup(Protocol):
    """A directory that changes. Each method may be sync or async, and is asked at every decision.

    For Teams it also has `name_of_teams_user(object_id)`, for sign-in `name_of_email(address)`, and for e-mail to
    groups `members_of(group)`.
    """

    def person(self, name: str) -> Any:
        """The `Person` with this lower-case name, or None."""

    def name_of_slack_user(self, user_id: str) -> Any:
        """The name of the person with this Slack user id, or None."""


class SignIn(Protocol):
    """The accounts of those who have signed in through an identity provider."""

    def use(self, connection: Any) -> None:
        """Lends the running event loop's connection. Raises `ConfigurationError` for a missing setting."""

    async def find(self, names: Sequence[str]) -> Account | None: ...

    async def members(self, group: str) -> list[Account]:
        """Those who were in it when the provider was last asked."""

    async def current(self, account: Account) -> Account:
        """Asks the provider again if that is due."""


class People:
    def __init__(self, source: Mapping[str, Person] | PeopleLookup | None) -> None:
        self._lookup: PeopleLookup | None = None
        self._by_name: dict[str, Person] = {}
        self._by_slack: dict[str, str] = {}
        self._by_teams: dict[str, str] = {}
        self._by_email: dict[str, str | None] = {}  # None for an address that several share
        self.sign_in: SignIn | None = None
        if source is None or isinstance(source, Mapping):
            for name, person in (source or {}).items():
                self._add(person_key(name), person)
        elif hasattr(source, "person") and hasattr(source, "name_of_slack_user"):
            self._lookup = source
        else:
            raise TypeError("people must be a dict of Person, or have the methods person and name_of_slack_user")

    async def person(self, name: str) -> Person | None:
        if self._lookup is None:
            return self._by_name.get(person_key(name))
        found = await call_within(CHECK_TIMEOUT, self._lookup.person, person_key(name))
        if not isinstance(found, Person | None):
            raise TypeError(f"people.person returned {type(found).__name__}, not a Person or None")
        return found

    async def members(self, group: str, tenant: str) -> list[str]:
        """As far as they can be listed."""
        if find := getattr(self._lookup, "members_of", None):
            listed = {
                person_key(name): await self.person(name) for name in await call_within(CHECK_TIMEOUT, find, group)
            }
        else:
            listed = dict(self._by_name)
        found = [name for name, each in listed.items() if each and group in each.groups and each.belongs_to(tenant)]
        accounts = await self.sign_in.members(group) if self.sign_in else []
        return found + [each.name for each in accounts if tenant in each.rights]

    async def address_of(self, voter: Voter, tenant: str) -> str | None:
        """Where to write to someone who has been recognised, if they belong to this tenant."""
        if voter.standing == "guest":
            return None
        if (person := await self.person(voter.name)) and person.email:
            return person.email
        account = await self.sign_in.find([voter.address]) if self.sign_in and voter.address else None
        return voter.address if account and tenant in account.rights else None

    async def name_of_slack_user(self, user_id: str) -> str:
        """Someone who is not listed goes by `slack:<id>`."""
        user_id = user_id.upper()
        if self._lookup is None:
            name = self._by_slack.get(user_id)
        else:
            name = await call_within(CHECK_TIMEOUT, self._lookup.name_of_slack_user, user_id)
        return person_key(SLACK_PREFIX + user_id if name is None else name)

    async def name_of_teams_user(self, object_id: str) -> str:
        """Someone who is not listed goes by `teams:<id>`."""
        object_id = object_id.lower()
        if find := getattr(self._lookup, "name_of_teams_user", None):
            name = await call_within(CHECK_TIMEOUT, find, object_id)
        else:
            name = self._by_teams.get(object_id)
        return person_key(TEAMS_PREFIX + object_id if name is None else name)

    async def name_of_email(self, address: str) -> str:
        """Someone who is not listed goes by their address."""
        address = person_key(address)
        if find := getattr(self._lookup, "name_of_email", None):
            name = await call_within(CHECK_TIMEOUT, find, address)
        else:
            name = self._by_email.get(address)
        return person_key(address if name is None else name)

    async def listed_name(self, names: Sequence[str]) -> str | None:
        """Of the first listed person to whom one of these names, addresses or chat ids belongs."""
        for each in names:
            if await self.person(name := (await self._as_listed(Voter(each), DEFAULT_TENANT)).name):
                return name
        return None

    async def recognise(self, voter: Voter, tenant: str) -> Voter:
        """The voter under their one name, with the standing and the groups that they have in this tenant."""
        if voter.standing == "code":
            return voter
        known = await self._as_listed(voter, tenant)
        if self.sign_in is None:
            return known
        person = await self.person(known.name)
        names = (known.name, known.alias, known.teams_alias, person.email if person else None)
        account = await self.sign_in.find([person_key(name) for name in names if name])
        if account is None:
            return structs.replace(known, unmatched="listing") if person else known
        if person is None:
            listed = await self.listed_name(account.names)
            known = await self._as_listed(structs.replace(voter, name=listed or account.name), tenant)
            known = structs.replace(known, unmatched=None if listed else "account")
        alias, in_teams = known.alias or account.slack, known.teams_alias or account.teams
        known = structs.replace(known, alias=alias, teams_alias=in_teams, address=known.address or account.email)
        return known if known.standing == "guest" else (await self.sign_in.current(account)).applied_to(known, tenant)

    async def _as_listed(self, voter: Voter, tenant: str) -> Voter:
        name = person_key(voter.name)
        if "@" in name and await self.person(name) is None:
            name = await self.name_of_email(name)
        alias = name if name.startswith(SLACK_PREFIX) else None
        if alias is not None:
            name = await self.name_of_slack_user(name.removeprefix(SLACK_PREFIX))
        in_teams = name if name.startswith(TEAMS_PREFIX) else None
        if in_teams is not None:
            name = await self.name_of_teams_user(name.removeprefix(TEAMS_PREFIX))
        groups = tuple(map(person_key, voter.groups))
        person = await self.person(name)
        is_own = person and person.email and await self.name_of_email(person.email) == name
        address = person_key(person.email) if person and person.email and is_own else None
        voter = structs.replace(voter, address=address, unmatched=None)
        if person is None:
            alias, in_teams = (None if each == name else each for each in (alias, in_teams))
            return structs.replace(voter, name=name, groups=groups, alias=alias, teams_alias=in_teams)
        in_teams = person_key(TEAMS_PREFIX + person.teams) if person.teams else in_teams
        alias = person_key(SLACK_PREFIX + person.slack) if person.slack else alias
        if person.tenants and not person.belongs_to(tenant):
            return Voter(name, voter.channel, "guest", alias=alias, teams_alias=in_teams, address=address)
        if person.belongs_to(tenant):
            groups += tuple(person.groups)
        return structs.replace(voter, name=name, groups=groups, alias=alias, teams_alias=in_teams, requester="no")

    def _add(self, name: str, person: Person) -> None:
        if not isinstance(person, Person):
            raise TypeError(f"people[{name!r}] must be a Person, not {type(person).__name__}")
        if name in self._by_name:
            raise ValueError(f"people lists {name!r} twice; names ignore letter case")
        if person.slack and self._by_slack.setdefault(person.slack, name) != name:
            raise ValueError(f"{name} and {self._by_slack[person.slack]} have the same Slack id {person.slack}")
        if person.teams and self._by_teams.setdefault(person.teams, name) != name:
            raise ValueError(f"{name} and {self._by_teams[person.teams]} have the same Teams id {person.teams}")
        if person.email:
            address = person_key(person.email)
            self._by_email[address] = None if address in self._by_email else name
        self._by_name[name] = person
