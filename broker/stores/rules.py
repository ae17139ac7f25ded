"""Typed calls to the scripts that keep rules and grants."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from interlock.broker.stores.runs import PAGE, by_name, given
from interlock.broker.transport.replicas import Proof, Replicas
from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.schemas.codec import Attached, encode
from interlock.schemas.grants import ActiveGrant
from interlock.schemas.ids import new_token
from interlock.schemas.rules import RulesVersion
from interlock.schemas.steps import Send

_decode_grant = msgspec.json.Decoder(ActiveGrant).decode


class InForce(NamedTuple):
    version: int
    revision: int


class _SecuredStore:
    """A failover must take back neither a freeze nor a revocation."""

    def __init__(self, runner: ScriptRunner, replicas: Replicas) -> None:
        self._runner = runner
        self._replicas = replicas

    async def _write(self, script: str, partition: int, what: str, input: dict[str, object]) -> int:
        """The script gives 0 if it wrote nothing."""
        token = new_token()

        async def write() -> tuple[int, Proof | None]:
            result = int(await self._runner.call(script, partition, input | {"token": token}))
            return result, {"sent": token} if result else None

        return await self._replicas.secure(partition, what, write)


class RuleStore(_SecuredStore):
    async def add(self, new: RulesVersion) -> bool:
        """False if another version came first."""
        input: dict[str, Any] = {"tenant": new.tenant, "version": new.version, "stored": Attached(encode(new))}
        return bool(await self._write("apply_rules", DIRECTORY, "the rules", input))

    async def forget(self, tenant: str) -> None:
        await self._write("apply_rules", DIRECTORY, "the removal of the rules", {"tenant": tenant})

    async def stamp(self, partition: int, revision: int) -> None:
        await self._write("stamp_rules", partition, "the rules", {"revision": revision})

    async def read(self, tenant: str, version: int = 0) -> RulesVersion | None:
        """By default the version in force."""
        stored = await self._runner.call("read_rules", DIRECTORY, {"tenant": tenant, "version": version})
        return msgspec.json.decode(stored, type=RulesVersion) if stored else None

    async def index(self, known: int) -> tuple[int, dict[str, InForce] | None]:
        """The present revision, and unless that is `known`, who has rules."""
        revision, *changed = await self._runner.call("read_rules", DIRECTORY, {"known": known})
        index = (
            {name: InForce(*map(int, each.split())) for name, each in by_name(changed[0]).items()} if changed else None
        )
        return int(revision), index


class GrantStore(_SecuredStore):
    async def list(
        self, partition: int, *, tenant: str | None = None, subject: str | None = None
    ) -> AsyncIterator[ActiveGrant]:
        after = 0
        while True:
            input = given(tenant=tenant, subject=subject, after=after, count=PAGE)
            through, rows = await self._runner.call("list_grants", partition, input)
            for body, left in rows:
                yield structs.replace(_decode_grant(body), left=int(left) if left else None)
            if not (after := int(through)):
                return

    async def revoke(self, partition: int, id: str, *, tenant: str | None, journal: Send | None = None) -> bool:
        input = given(id=id, tenant=tenant, send=journal)
        return bool(await self._write("revoke_grant", partition, "the revocation", input))
