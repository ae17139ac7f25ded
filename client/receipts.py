"""Looking a decision up by its idempotency key, without sending it again."""

from interlock.broker.stores import ballots
from interlock.client.run_client import RunClient
from interlock.schemas.decisions import Fate, Voter


async def fate_of(client: RunClient, request_id: str, voter: Voter, idempotency_key: str) -> Fate:
    return await ballots.look_up(client.connection, request_id, ballots.id_for(request_id, voter, idempotency_key))
