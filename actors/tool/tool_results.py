"""From what a tool returned to what the model may read."""

import logging
from typing import Any

from interlock.actors.runtime.hooks import Halt, tell
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import calls, turns
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end
from interlock.actors.transitions.results import Result
from interlock.agents.guardrail import screen, screen_names
from interlock.agents.tools.tool import ToolResponse
from interlock.agents.values.readable import WorkLeftUndone, readable_data, readable_text
from interlock.schemas.codec import dumps, encode
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.files import File, checked_files, with_notes
from interlock.schemas.limits import MAX_RESULT_BYTES, check_size
from interlock.schemas.messages import Screening
from interlock.schemas.text import storable

log = logging.getLogger("interlock.worker")

_FILES_WITHHELD = "Its files are withheld: guardrails cannot read them, and the agent lacks allow_unchecked_files"


class UnkeptResult(InterlockError):
    pass


def as_response(returned: Any) -> ToolResponse:
    """The call has happened, so a result that cannot be kept is reported as that and never as a failure to run."""
    try:
        if isinstance(returned, ToolResponse):
            files = checked_files(returned.files)
            response = ToolResponse(storable(returned.text), returned.status, readable_data(returned.data), files)
        else:
            response = _of_value(returned)
        check_size("its result", len(encode([response.text, response.data])), MAX_RESULT_BYTES)
    except WorkLeftUndone as error:
        log.error("a tool %s", error)
        raise UnkeptResult(f"The tool {error}.", code=ErrorCode.TOOL_ERROR) from error
    except Exception as error:
        code = error.code if isinstance(error, InterlockError) else ErrorCode.TOOL_ERROR
        raise UnkeptResult(f"The tool ran, but its result cannot be kept ({code}): {error}", code=code) from error
    return response


def _of_value(returned: Any) -> ToolResponse:
    """A file may come alone, or in a list beside other things."""
    parts = returned if isinstance(returned, list | tuple) else [returned]
    files = [part for part in parts if isinstance(part, File)]
    rest = [part for part in parts if not isinstance(part, File)] if files else [returned]
    text = "\n".join(map(readable_text, rest))
    if '"media_type":' in text and _holds_file(rest):  # its bytes would be read as text
        raise TypeError("a File is inside another value; return it alone, in a list or in ToolResponse(files=...)")
    return ToolResponse(text, files=checked_files(files) if files else ())


def _holds_file(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_file, value.values() if isinstance(value, dict) else value))
    return isinstance(value, File)


class Report:
    """A result on its way into the journal. It is committed even if a guardrail or hook ends the run over it."""

    def __init__(self, index: int, attempt: str, tool: str, result: Result, ending: Ending | None = None) -> None:
        self._call = index, attempt, tool
        self._result = result
        self._ending = ending
        self._screening = Screening(result.text)

    async def review(self, job: Job, arguments: dict[str, Any]) -> None:
        agent = job.agent
        try:
            if agent.tool_result_guardrails:
                await self._screen(job)
            if "after_tool" in agent.hooks:
                text, status, data, _, files = self._result
                await tell(agent, "after_tool", self._call[2], arguments, ToolResponse(text, status, data, files))  # type: ignore[arg-type]
        except Halt as halt:
            self._ending = self._ending or halt.ending

    def apply(self, change: Change) -> None:
        turns.note_screening(change, "tool_result", self._screening, "retry" if self._screening.retry else "blocked")
        calls.report(change, *self._call, self._result)
        if self._ending is not None:
            end(change, self._ending)

    @property
    def ending(self) -> Ending | None:
        return self._ending

    async def _screen(self, job: Job) -> None:
        guardrails, result = job.agent.tool_result_guardrails, self._result
        screening = self._screening = await screen(guardrails, result.text)
        if screening.tripped:
            text = f"The tool ran, but a guardrail withheld its result: {screening.message}"
            self._result = Result(text, "error", code=ErrorCode.GUARDRAIL_TRIPPED)
            self._ending = self._ending if screening.retry else turns.blocked(screening)
            await tell(job.agent, "on_guardrail_trip", "tool_result", screening.message)
            return
        data = result.data
        if data is not None and await screen(guardrails, dumps(data)) != Screening(dumps(data)):
            data = None
        text, files = screening.text, result.files
        if files and not job.agent.lets_files_past(guardrails):
            text, files = with_notes(text, [_FILES_WITHHELD]), ()
        self._result = result._replace(text=text, data=data, files=await screen_names(guardrails, files))
