"""Keeps each account as the provider has it: at a sign-in, and again whenever it is used after `recheck` seconds."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from msgspec import structs

from interlock.agents.channel import Deployment
from interlock.agents.checks import import_extra
from interlock.agents.people import People
from interlock.channels.web.inbox.oidc.claims import Claims, Refused, entitled, identified
from interlock.channels.web.inbox.oidc.settings import OIDC, is_private
from interlock.client.accounts import AccountBook
from interlock.client.async_client import AsyncClient
from interlock.schemas.accounts import Account, ProviderUnavailableError, joined
from interlock.schemas.address import Address
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.public_url import public_url
from interlock.schemas.vault import SET_A_SECRET_KEY, Vault

if TYPE_CHECKING:
    from interlock.channels.web.inbox.oidc.provider import Provider, Tokens

_TURN = 20  # longer than the provider may take
_REST_AFTER_FAILURE = 2


class Register:
    def __init__(self, settings: OIDC, people: People, address: Address) -> None:
        self.settings, self._people, self._address = settings, people, address
        self._books: WeakKeyDictionary[asyncio.AbstractEventLoop, AccountBook] = WeakKeyDictionary()

    @cached_property
    def provider(self) -> "Provider":
        """Loaded when it is first needed, so that a worker starts without it."""
        module = import_extra("interlock.channels.web.inbox.oidc.provider", extra="oidc", needed_by="App(sign_in=)")
        provider: Provider = module.Provider(self.settings)
        return provider

    def check_for_serving(self) -> None:
        self._check_key()
        if not is_private(public_url()):
            raise ConfigurationError("App(sign_in=) needs INTERLOCK_PUBLIC_URL, the inbox's https:// address")
        _ = self.provider

    def use(self, connection: Any) -> None:
        self._check_key()
        self._books[asyncio.get_running_loop()] = AccountBook(connection)

    async def find(self, names: Sequence[str] = (), *, id: str | None = None) -> Account | None:
        return min(await self._book.find(names, id=id), key=lambda each: each.released, default=None)

    async def members(self, group: str) -> list[Account]:
        return await self._book.find(group=group)

    async def enrol(self, claims: Claims, tokens: "Tokens") -> Account:
        """For someone who has just signed in. Raises `Refused` if they get no tenant."""
        book, subject = self._book, claims.id_token["sub"]
        id = fingerprint(claims.id_token["iss"], subject)
        while True:
            known = await self.find(id=id)
            account = await identified(id, known, claims, self.settings, self._people)
            listed = await self._people.listed_name(account.names)
            for other in await book.find([*account.names, *filter(None, [listed])]):
                if other.id != id and not other.released:
                    raise Refused(
                        f"The name {other.name} belongs to another account of the provider. If that was yours, "
                        "whoever runs this server can release it"
                    )
                account = structs.replace(account, once_held=joined(account.once_held, other.once_held))
            account = structs.replace(
                await entitled(account, claims, self.settings, self._people),
                credentials=self._sealed(tokens, subject),
                since=account.since if account.credentials else book.now(),
                checked_at=book.now(),
                asking_until=0,
            )
            if account.rights and await book.save(account, was=known):
                return account
            if not account.rights and (known is None or known.released or await book.save(known.lapsed())):
                raise Refused(f"The provider knows you as {account.name}, but you are a member of no tenant here")

    async def current(self, account: Account) -> Account:
        """Raises `ProviderUnavailableError` rather than go by what is too old."""
        book = self._book
        due = book.now() - self.settings.recheck
        while account.credentials and account.checked_at < due:
            if book.now() < account.failed_at + min(_REST_AFTER_FAILURE, self.settings.recheck):
                raise ProviderUnavailableError("The identity provider is not answering")
            if book.now() < account.asking_until:
                await asyncio.sleep(0.05)
            else:
                # Shielded, since a refresh token that is spent and not replaced would sign the person out.
                await asyncio.shield(self._ask_again(account, self._opened(account.credentials)))
            account = await self.find(id=account.id) or account.lapsed()
        return account

    async def _ask_again(self, stale: Account, held: dict[str, Any]) -> None:
        book, provider, asked_at = self._book, self.provider, self._book.now()
        account = await book.save(structs.replace(stale, asking_until=asked_at + _TURN))
        if account is None:
            return
        try:
            if held["issuer"] != self.settings.issuer.rstrip("/"):
                raise Refused("These tokens are another provider's")
            tokens = held | await provider.refresh(held["refresh_token"]) if held["refresh_token"] else held
            account = structs.replace(account, credentials=self._sealed(tokens, held["subject"]))
            claims = await provider.claims(tokens, subject=held["subject"])
            account = structs.replace(await entitled(account, claims, self.settings, self._people), checked_at=asked_at)
        except Refused:
            account = account.lapsed()
        except Exception:
            account = structs.replace(account, failed_at=book.now())
            raise
        finally:
            await book.save(structs.replace(account, asking_until=0))

    def _sealed(self, tokens: "Tokens", subject: str) -> str:
        """Of the two tokens, only the one that the next check needs."""
        held = {"issuer": self.settings.issuer.rstrip("/"), "subject": subject, "secret": bool(self.settings.secret)}
        refresh = tokens.get("refresh_token")
        access = None if refresh else tokens["access_token"]
        return self._book.vault.seal(held | {"refresh_token": refresh, "access_token": access})

    def _opened(self, credentials: str) -> dict[str, Any]:
        held: dict[str, Any] = self._book.vault.open(credentials)
        if held["secret"] and not self.settings.secret:  # the provider's refusal would read as a removal
            raise ConfigurationError("this process lacks the INTERLOCK_OIDC_CLIENT_SECRET that the server has")
        return held

    @property
    def _book(self) -> AccountBook:
        if (loop := asyncio.get_running_loop()) not in self._books:
            self.use(AsyncClient(self._address.url, namespace=self._address.namespace).connection)
        return self._books[loop]

    def _check_key(self) -> None:
        if not Vault.for_url(self._address.url).keyed:
            raise ConfigurationError(f"App(sign_in=) keeps the provider's tokens encrypted; {SET_A_SECRET_KEY}")


def register_in(deployment: Deployment) -> Register | None:
    register = deployment.people.sign_in
    return register if isinstance(register, Register) else None
