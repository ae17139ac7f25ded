"""DBOS on Postgres: a workflow whose model and tool are steps. Sync functions on threads are its faster form."""

import asyncio
from typing import Any

from dbos import DBOS, SetWorkflowID, WorkflowHandle

from .. import script
from ..errors import expect
from ..options import Seat


@DBOS.step()
def model(log: list[Any]) -> script.Call | str:
    return script.reply(log[0], len(log), log[-1])


@DBOS.step()
def tool(call: script.Call) -> str:
    return script.execute(call.name, call.arguments)


@DBOS.workflow()
def agent(prompt: str) -> str:
    expect("input guardrail", script.input_passes(prompt), True)
    log: list[Any] = [prompt]
    while not isinstance(move := model(log), str):
        if move.name == script.GATED_TOOL:
            DBOS.set_event("request", move.arguments)
            expect("decision", DBOS.recv("decision", timeout_seconds=600), True)
        log += [move, tool(move)]
    expect("output guardrail", script.output_passes(move), True)
    return move


class DBOSSession:
    def __init__(self) -> None:
        # The handle from start_workflow gives the result at once; one fetched by id would poll for it.
        self.handles: dict[int, WorkflowHandle[str]] = {}

    async def run_to_pause(self, job: int, prompt: str) -> dict[str, Any]:
        def start() -> dict[str, Any]:
            with SetWorkflowID(f"job-{job}"):
                self.handles[job] = DBOS.start_workflow(agent, prompt)
            return dict(DBOS.get_event(f"job-{job}", "request"))

        return await asyncio.to_thread(start)

    async def approve(self, job: int) -> str:
        def decide() -> str:
            DBOS.send(f"job-{job}", True, "decision")
            return self.handles.pop(job).get_result()

        return await asyncio.to_thread(decide)

    async def run_to_end(self, job: int, prompt: str) -> str:
        return await asyncio.to_thread(agent, prompt)


async def connect(seat: Seat) -> DBOSSession:
    DBOS(
        config={
            "name": "bench",
            "application_version": "bench",
            "executor_id": f"driver-{seat.index}",
            "system_database_url": seat.url,
            "notification_coalesce_sec": 0.001,  # Its default adds up to 10 ms to each wake-up.
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    return DBOSSession()
