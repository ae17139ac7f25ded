"""A channel of your own. This one opens a ticket for each request and closes it when the request is settled."""

import threading

from interlock import Agent, App, tool
from interlock.channels import Channel, Notice, NoticeKind
from interlock.testing import ScriptedLLM

run_ended = threading.Event()


class Tickets(Channel):
    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        if notice.kind is NoticeKind.RUN_ENDED:
            print("run", notice.run.status)
            run_ended.set()
        elif notice.request is not None:
            action, settlement = notice.request.action, notice.request.settlement
            if notice.kind is NoticeKind.REQUEST_OPENED:
                notes[action.id] = f"ticket {len(notes) + 1}"
                print(notes[action.id], "opened:", action.tool_name, action.arguments)
            elif notice.kind is NoticeKind.REQUEST_SETTLED and settlement is not None:
                print(notes[action.id], "closed:", settlement.outcome, "by", *settlement.by)


@tool(requires_confirmation=True)
def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


llm = ScriptedLLM([ScriptedLLM.tool_call("restart", {"service": "billing"}), "Billing is back."])
app = App([Agent("ops", llm, tools=[restart])], redis_url="memory://tickets", channels=[Tickets()])

if __name__ == "__main__":
    with app.client as client, app.worker():
        client.wait(client.submit("ops", "billing is stuck"))
        client.decide(client.pending()[0].id, True, by="alice")
        run_ended.wait(30)
