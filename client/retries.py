"""Queuing a failed run again."""

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import refusal_of
from interlock.broker.transport.replicas import Proof
from interlock.schemas import ids
from interlock.schemas.commit import Commit, Readmission
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import StateError
from interlock.schemas.listings import Listing
from interlock.schemas.retries import obstacle, queued_again
from interlock.schemas.run import Op
from interlock.schemas.steps import Step, addressed


async def retry(connection: Connection, run_id: str, by: Voter | None, *, dry_run: bool) -> str:
    failed = (await connection.find(run_id)).run
    partition = ids.partition_of(failed.id)

    async def write() -> tuple[str, Proof | None]:
        while True:
            head = await connection.find(failed.id)
            # Of two retries at once, the second must not count for a failure that the first has led to.
            if reason := obstacle(head.run) or (head.run.retry != failed.retry and "it has just been retried"):
                raise StateError(f"the run cannot be retried: {reason}")
            if failed.in_session and len(await connection.directory.partitions(failed.scope.tenant)) > 1:
                place = await connection.directory.place(failed.scope.tenant, failed.scope.key())
                if place.partition != partition:
                    raise StateError("the run cannot be retried: its session is gone from its shard; fork it instead")
            card = await connection.directory.card(failed.agent)
            if dry_run:
                return failed.id, None
            run = queued_again(head.run, by, connection.runner.now(partition))
            first = addressed(Step(Op.RETRY, run.id, run.step, run.op_due), run)
            commit = Commit(run=run.id, first_seq=run.seq + 1, listing=Listing.of(run, whole=False), awaits=first)
            session = run.scope.key() if run.in_session else None
            commit.readmit = Readmission(run.id, run.scope.tenant, first, session, card.on_busy)
            outcome, detail, *_ = await connection.runs.commit(commit, head, run)
            if outcome == "ok":
                connection.listener.unheard.discard(run.id.encode())  # the notice of its failure may yet come
                return run.id, {"sent": commit.token}
            if outcome == "refused":
                why, _, detail = detail.partition(" ")
                raise refusal_of(why, detail, run.scope.tenant)

    return await connection.replicas.secure(partition, "the retry", write)
