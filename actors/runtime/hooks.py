"""Calling an agent's hooks."""

import copy
import logging
from typing import Any

from interlock.actors.transitions.ending import Ending, failure
from interlock.agents.callbacks import call_within, describe_error, traceback_of
from interlock.agents.spec import AgentSpec
from interlock.schemas.errors import ErrorCode, error_for
from interlock.schemas.limits import CHECK_TIMEOUT

log = logging.getLogger("interlock.worker")


class Halt(Exception):
    """Raised anywhere in a step to end the run."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


def log_failure(what: str, error: BaseException, *, messages: bool = True) -> None:
    """Without `messages` where the exception may quote text that no guardrail has seen."""
    log.error("%s\n%s", what, traceback_of(error, messages=messages))


async def tell(agent: AgentSpec, event: str, *args: Any, **kwargs: Any) -> None:
    for method in agent.hooks.get(event, ()):
        try:
            await call_within(CHECK_TIMEOUT, method, *copy.deepcopy(args), **kwargs)
        except Exception as error:
            log_failure(f"the hook {event} raised", error, messages=False)
            # `after_model` sees text that may yet be blocked, and its exception may quote it.
            reason = type(error).__name__ if event == "after_model" else describe_error(error)
            raise Halt(failure(ErrorCode.HOOK_FAILED, f"the hook {event} raised {reason}")) from error


async def tell_error(agent: AgentSpec, run_id: str, code: ErrorCode, message: str) -> None:
    try:
        await tell(agent, "on_error", error_for(code, message).of_run(run_id))
    except Halt as halt:
        log.error("%s", halt.ending.message)
