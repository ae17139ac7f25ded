"""A LangGraph `interrupt()` that people decide through Interlock. Needs `pip install langgraph`."""

import threading
import time
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from interlock import App, ApprovalPolicy, Client, Reject


class Refund(TypedDict):
    amount: int
    paid: bool


def refund(state: Refund) -> dict[str, bool]:
    approved = interrupt({"action": "Refund a customer", "details": {"amount": state["amount"]}})
    return {"paid": approved}  # your payment goes here, if approved


graph = StateGraph(Refund).add_node(refund).add_edge(START, "refund").compile(checkpointer=InMemorySaver())


def run(client: Client, thread: str, amount: int) -> bool:
    config: Any = {"configurable": {"thread_id": thread}}
    state = graph.invoke({"amount": amount, "paid": False}, config)
    while pauses := state.get("__interrupt__"):
        answers = {}
        for pause in pauses:
            # With the key, a process that restarts from its checkpoint joins the request that it had opened.
            result = client.ask("refunds", **pause.value, idempotency_key=pause.id)
            print(result)
            answers[pause.id] = result.approved
        state = graph.invoke(Command(resume=answers), config)
    return bool(state["paid"])


def play_alice(client: Client) -> None:
    """Stands in for a person in Slack or the inbox."""
    for decision in (True, Reject("too much")):
        while not (waiting := client.pending()):
            time.sleep(0.02)
        client.decide(waiting[0].id, decision, by="alice")


if __name__ == "__main__":
    app = App(policies={"refunds": ApprovalPolicy(["alice"])}, redis_url="memory://gate-langgraph")
    with app.worker(), app.client as client:
        alice = threading.Thread(target=play_alice, args=[client], daemon=True)
        alice.start()
        for amount in (40, 4000):
            print(f"{amount} paid: {run(client, f'order-{amount}', amount)}")
        alice.join()
