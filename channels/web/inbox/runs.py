"""The pages on which runs are read."""

import asyncio
from typing import NamedTuple

from litestar import Response, get

from interlock.channels.view.narration import Tone, answer_is_removed, story
from interlock.channels.view.relatives import relatives_in
from interlock.channels.web.access import Identity
from interlock.channels.web.inbox.rendering import HEADERS, is_overdue
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.client.trails import lineage_of, trails_of
from interlock.schemas.audit import KEY_NEEDED, export_of, verify_audit
from interlock.schemas.codec import fingerprint
from interlock.schemas.journal import Chain
from interlock.schemas.results import RunResult
from interlock.schemas.tokens import Right
from interlock.schemas.trail import Trail


class AuditStatus(NamedTuple):
    tone: Tone
    heading: str
    lines: list[str]


@get("/runs/{run_id:str}")
async def show_run(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    client = visit.identity.client
    lineage = await lineage_of(client, request.path_params["run_id"])
    run = RunResult.of(*lineage)
    # A page that asks again costs only its heads, for as long as they stay as they are.
    overdue = [is_overdue(action) for action in run.interrupt.pendings] if run.interrupt else []
    version = fingerprint(request.headers.get("Cookie"), lineage, overdue)
    if request.headers.get("If-None-Match") == f'"{version}"':
        return Response("", status_code=304, headers=HEADERS)
    trails = await trails_of(client, lineage)
    own = trails[0]
    return visit.page(
        "run",
        run=run,
        version=version,
        relatives=relatives_in(own.records),
        started=own.records[0].at / 1000 if own.records else None,
        removed=answer_is_removed(run),
        rows=story(own.records, run.kind, damaged=own.damaged),
        audit=await asyncio.to_thread(_audit_status, visit.identity, trails),
    )


def _audit_status(identity: Identity, trails: list[Trail]) -> AuditStatus:
    """Checks the very heads and records that the page shows."""
    problems = [problem for trail in trails for problem in trail.problems()]
    may_audit, chain = Right.AUDIT in identity.token.rights, Chain.from_environment()
    exports = (export_of(trail.run, trail.records, chain, 0) for trail in trails if may_audit and not trail.damaged)
    broken = [problem for lines in exports for problem in verify_audit(lines)]
    if problems := problems + [problem for problem in broken if problem != KEY_NEEDED]:
        return AuditStatus("bad", "Does not verify", problems)
    if not may_audit:
        return AuditStatus("quiet", "Not checked", ["You lack the audit right."])
    if broken:
        return AuditStatus("attention", "Not checked", ["This server needs INTERLOCK_AUDIT_KEY to check it."])
    if trails[0].unrecorded:
        return AuditStatus("quiet", "Not recorded yet", ["No worker has taken the run since it was queued."])
    keyed = "keyed" if chain.keyed else "not keyed, so whoever can write to Redis could rebuild it"
    return AuditStatus("good", "Intact", [f"{len(trails[0].records)} records. The hash chain is {keyed}."])
