"""The pages on which runs are read."""

import asyncio
from typing import NamedTuple

from litestar import Response, get

from interlock.channels.view.narration import Tone, elapsed, rows_of
from interlock.channels.view.relatives import relatives_in
from interlock.channels.web.access import Identity
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.audit import KEY_NEEDED, verify_audit
from interlock.schemas.tokens import Right


class AuditStatus(NamedTuple):
    tone: Tone
    heading: str
    lines: list[str]


@get("/runs/{run_id:str}")
async def show_run(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    client = visit.identity.client
    run = await client.get(request.path_params["run_id"])
    records = await client.journal(run.run_id)
    rows = [(elapsed(record.at - records[0].at), row) for record in records for row in rows_of(record, run.kind)]
    audit = await _audit_status(visit.identity, run.run_id)
    return visit.page("run", run=run, rows=rows, audit=audit, relatives=relatives_in(records))


async def _audit_status(identity: Identity, run_id: str) -> AuditStatus:
    if Right.AUDIT not in identity.token.rights:
        return AuditStatus("quiet", "Not checked", ["Your token lacks the audit right."])
    lines = await identity.client.audit(run_id)
    problems = await asyncio.to_thread(verify_audit, lines)
    if problems == [KEY_NEEDED]:
        return AuditStatus("attention", "Not checked", ["This server needs INTERLOCK_AUDIT_KEY to check it."])
    if problems:
        return AuditStatus("bad", "Does not verify", problems)
    *records, trailer = lines
    chain = "keyed" if trailer["keyed"] else "not keyed, so whoever can write to Redis could rebuild it"
    return AuditStatus("good", "Intact", [f"{len(records)} records. The hash chain is {chain}."])
