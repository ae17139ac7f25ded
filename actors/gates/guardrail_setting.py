"""What an output guardrail may know of its run."""

from collections.abc import Sequence
from itertools import takewhile

from interlock.actors.runtime.job import Job
from interlock.agents.guardrail import Setting
from interlock.schemas.messages import Message


def setting_of(job: Job, seed: Sequence[Message] | None = None, *, remark: bool = False) -> Setting:
    """Results come from the journal, so any process will do. A fork's `seed` is not in there yet."""

    async def read_results() -> list[str]:
        messages = await job.services.transcripts.conversation(job.run) if seed is None else seed
        since_input = list(takewhile(lambda message: message.role != "user", reversed(messages)))
        # An error or a denial may only echo what the model made up.
        return [message.content for message in reversed(since_input) if message.role == "tool" and not message.is_error]

    return Setting(read_results, remark)
