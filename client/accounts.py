"""The accounts of those who have signed in through an identity provider."""

from collections.abc import Sequence

import msgspec
from msgspec import structs

from interlock.broker.stores.connection import Connection, Facet
from interlock.broker.stores.runs import given
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.schemas.accounts import Account
from interlock.schemas.codec import dumps
from interlock.schemas.ids import new_token
from interlock.schemas.text import person_key


class AsyncAccounts(Facet):
    """A client that is confined to a tenant can use none of these."""

    async def get(self, name: str) -> Account | None:
        """By its name, its verified address, `slack:<id>` or `teams:<id>`."""
        return next(iter(await AccountBook(self._connection()).find([person_key(name)])), None)

    async def release(self, name: str) -> bool:
        """Signs the person out, and lets the next account that proves this name have it. False if there is none."""
        while account := await self.get(name):
            bare = structs.replace(account.lapsed(), email=None, slack=None, teams=None, released=True)
            if await AccountBook(self._connection()).save(bare, was=account):
                return True
        return False


class AccountBook:
    def __init__(self, connection: Connection) -> None:
        self._runner = connection.unconfined("cannot manage accounts").runner
        self.vault = connection.vault

    def now(self) -> float:
        """Redis's time, once anything has been read."""
        return self._runner.now(DIRECTORY) / 1000

    async def find(
        self, names: Sequence[str] = (), *, id: str | None = None, group: str | None = None
    ) -> list[Account]:
        found = await self._runner.call("read_accounts", DIRECTORY, given(names=names, id=id, group=group))
        return [msgspec.json.decode(each, type=Account) for each in found]

    async def save(self, account: Account, *, was: Account | None = None) -> Account | None:
        """None if it has changed since it was read, or if another account has one of its names."""
        account = structs.replace(account, version=account.version + 1, stamp=new_token())
        change = {"id": account.id, "version": account.version, "stored": dumps(account)}
        names = {"names": account.names, "dropped": was.names if was else []}
        return account if await self._runner.call("save_account", DIRECTORY, change | names) else None
