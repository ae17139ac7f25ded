"""A nightly run. Beside `interlock worker nightly:app`, have any scheduler call `start_tonight`:

    0 2 * * *  python -c 'import nightly; nightly.start_tonight()'

Run as a program, it shows two nights on an in-memory Redis.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from interlock import Agent, App, ApprovalPolicy, Client, LLMResponse, Message, tool
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM, in_memory

UNTIL_MORNING = 8 * 3600


@tool(requires_confirmation=True)
def delete_exports(older_than_days: int) -> str:
    """Delete old exports."""
    return "The old exports are deleted."


def plan(messages: Sequence[Message]) -> str | LLMResponse:
    last = messages[-1]
    return last.content if last.role == "tool" else ScriptedLLM.tool_call("delete_exports", {"older_than_days": 30})


# Silence is a no: the call is not run, the model is told so, and the run ends before the next night's begins.
# Without a timeout, each night would add a request that waits for ever.
by_morning = ApprovalPolicy(timeout=UNTIL_MORNING, on_timeout="reject")
janitor = Agent("janitor", FunctionLLM(plan), tools=[delete_exports], approval=by_morning)
app = App([janitor])


def start(client: Client, night: date) -> str:
    """A second call for the same night gives the first one's run. So the input must not hold the time of day."""
    return client.submit("janitor", f"Tidy up for {night}.", idempotency_key=f"janitor:{night}")


def start_tonight() -> None:
    with app.client as client:
        print(start(client, datetime.now(UTC).date()))


if __name__ == "__main__":
    with in_memory(janitor) as client:
        monday = start(client, date(2027, 1, 4))
        print("started twice, one run:", start(client, date(2027, 1, 4)) == monday)
        client.decide(client.wait(monday).interrupt.pending.id, True, by="alice")
        print("approved:", client.wait(monday).final_output)

        tuesday = start(client, date(2027, 1, 5))
        client.wait(tuesday)
        client.clock.advance(UNTIL_MORNING + 60)
        print("nobody came:", client.wait(tuesday).final_output)
