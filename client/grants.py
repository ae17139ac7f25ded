"""`client.grants`: the approvals that have been given ahead."""

from collections.abc import Callable

from interlock.broker.stores.connection import Connection, Facet
from interlock.schemas import ids
from interlock.schemas.decisions import Voter
from interlock.schemas.grants import ActiveGrant, run_of_grant
from interlock.schemas.journal import Kind
from interlock.schemas.scope import checked_person
from interlock.schemas.steps import to_journal


class AsyncGrants(Facet):
    """A client that is confined to a tenant reaches only that tenant's."""

    def __init__(self, connection: Callable[[], Connection], channel: str) -> None:
        super().__init__(connection)
        self._channel = channel

    async def revoke(self, grant_id: str, *, by: str | Voter) -> bool:
        """No call starts under it from now on. False if it has expired, is used up or was never given."""
        connection = self._connection()
        who = by if isinstance(by, Voter) else Voter(by, self._channel)
        facts = {"by": checked_person("by", who.name), "channel": who.channel}
        found = run_of_grant(grant_id)
        if found is None:
            return False
        id, run_id = found
        if connection.only is not None and id not in [grant.id for grant in await self.list()]:
            return False
        journal = to_journal(run_id, Kind.GRANT_REVOKED, facts | {"grant": id})
        return await connection.grants.revoke(ids.partition_of(run_id), id, tenant=connection.tenant, journal=journal)

    async def list(self, *, tenant: str | None = None) -> list[ActiveGrant]:
        """Those that can still be used, oldest first."""
        connection = self._connection()
        tenant = connection.confine(tenant)
        partitions = await connection.directory.partitions(tenant)
        found = [grant for each in partitions async for grant in connection.grants.list(each, tenant=tenant)]
        return sorted((grant for grant in found if connection.reaches(grant.agent)), key=lambda grant: grant.given_at)
