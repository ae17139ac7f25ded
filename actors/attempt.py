"""One start of one call: its body, its timeout, and the commit of whatever came of it."""

import asyncio
from contextlib import suppress
from typing import Any

from interlock.actors.job import Job, Overtaken
from interlock.actors.transitions import calls
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.results import Result
from interlock.agents.callbacks import describe
from interlock.agents.context import Context
from interlock.agents.secrets import find_secrets, scrub
from interlock.agents.signature import Bound
from interlock.agents.tool import ToolResponse
from interlock.agents.typed import to_json
from interlock.schemas.codec import as_json, dumps, encode
from interlock.schemas.errors import ErrorCode, InterlockError, OutcomeUnknownError
from interlock.schemas.limits import MAX_RESULT_BYTES, check_nesting, check_size
from interlock.schemas.run import CallState
from interlock.schemas.text import storable

# How long a call that is in doubt may go on, in case it can still say what happened.
_LATE_RESULT_SECONDS = 3600


class Attempt:
    def __init__(self, job: Job, index: int, token: str, bound: Bound) -> None:
        run = job.run
        call = run.calls[index]
        self.job = job
        self.index = index
        self.token = token
        self.bound = bound
        self.tool = job.agent.tools[call.tool]
        # Kept here, because a run that ends forgets them, and a result may come later still.
        self.secrets = [job.services.vault.open(sealed) for sealed in run.secrets.values()]
        if self.tool.has_secrets:  # the run has not met those that came from a default
            self.secrets += find_secrets(self.tool.parameters, bound.arguments).values()
        self.context = Context(
            run_id=run.id,
            scope=run.scope,
            metadata=as_json(run.metadata) if run.metadata else {},
            idempotency_key=f"{run.id}-{run.turn_seq}-{index}",
            approved_by=call.grant.by if call.grant else (),
        )

    async def see_through(self) -> None:
        body = self.job.services.spawn(self._body())
        await asyncio.wait([body], timeout=self.tool.timeout)
        if body.done():
            await self._conclude(body.result())
            return
        if self.tool.repeatable:
            body.cancel()
        else:
            self.job.share()
            self.job.services.spawn(self._conclude_late(body))
        await self._conclude(f"it gave no result within {self.tool.timeout:g} seconds")

    async def _body(self) -> Result | str:
        """The result, or why there is none."""
        try:
            result = _as_result(await self.tool.invoke(self.bound.values, self.context))
        except OutcomeUnknownError as error:
            return str(scrub(storable(str(error))[:500], self.secrets)) or "it could not tell what happened"
        except Exception as error:
            result = Result(f"The tool raised {describe(error)}", "error", code=ErrorCode.TOOL_ERROR)
        if self.secrets:
            result = result._replace(text=scrub(result.text, self.secrets), data=scrub(result.data, self.secrets))
        return result

    async def _conclude(self, outcome: Result | str) -> None:
        job = self.job

        def transition(change: Change) -> None:
            was_current = job.current
            if isinstance(outcome, Result):
                calls.report(change, self.index, self.token, self.tool.name, outcome)
            elif (call := calls.attempted(change.run, self.index, self.token)) and call.state is CallState.RUNNING:
                calls.interrupt(change, self.index, outcome)
            if was_current and job.current:
                calls.finish_step_if_idle(change)

        # The attempt's token is the fence here. A worker that lost its lease still knows best what its call did.
        await job.commit(transition, fenced=False)

    async def _conclude_late(self, body: asyncio.Task[Result | str]) -> None:
        with suppress(TimeoutError, Overtaken):
            await self._conclude(await asyncio.wait_for(body, _LATE_RESULT_SECONDS))


def _as_result(returned: Any) -> Result:
    """The call has happened, so a result that cannot be kept is reported as that and never as a failure to run."""
    try:
        if isinstance(returned, ToolResponse):
            check_nesting("its data", returned.data)
            result = Result(storable(returned.text), returned.status, to_json(returned.data))
        else:
            result = Result(_as_text(returned))
        check_size("its result", len(encode(result)), MAX_RESULT_BYTES)
    except (InterlockError, TypeError, ValueError) as error:
        code = error.code if isinstance(error, InterlockError) else ErrorCode.TOOL_ERROR
        return Result(f"The tool ran, but its result cannot be kept ({code}): {error}", "error", code=code)
    return result


def _as_text(returned: Any) -> str:
    if returned is None or isinstance(returned, str):
        return storable(returned or "")
    check_nesting("its result", returned)
    try:
        return dumps(to_json(returned))
    except (TypeError, ValueError):
        return storable(str(returned))
