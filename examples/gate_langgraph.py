"""A LangGraph node whose refund waits for a person, and is made once though the node runs twice.

Needs `pip install langgraph`. In your program, `gate = Gate("support")` reads INTERLOCK_URL and INTERLOCK_TOKEN.
"""

import threading
import time
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from interlock import ApprovalPolicy, Client, Gateway, Reject
from interlock.gate import CallBlockedError, Gate
from interlock.testing.gating import gate_in_memory


class Order(TypedDict):
    amount: int
    outcome: str


def build(gate: Gate) -> Any:
    @gate.guard
    def refund(amount: int) -> str:
        print(f"paying {amount}")  # your payment goes here
        return f"refunded {amount}"

    def settle(state: Order) -> dict[str, str]:
        try:
            outcome = refund(state["amount"])
        except CallBlockedError as error:
            outcome = str(error)
        interrupt("Anything else?")  # on resuming, LangGraph runs this node again from its first line
        return {"outcome": outcome}

    return StateGraph(Order).add_node(settle).add_edge(START, "settle").compile(checkpointer=InMemorySaver())


def play_alice(client: Client) -> None:
    """Stands in for a person in Slack or the inbox."""
    for decision in (True, Reject("too much")):
        while not (waiting := client.pending()):
            time.sleep(0.02)
        client.decide(waiting[0].id, decision, by="alice")


if __name__ == "__main__":
    with gate_in_memory(Gateway("support", approval=ApprovalPolicy(["alice"]))) as (gate, client):
        alice = threading.Thread(target=play_alice, args=[client], daemon=True)
        alice.start()
        graph = build(gate)
        for amount in (40, 4000):
            config = {"configurable": {"thread_id": f"order-{amount}"}}
            graph.invoke({"amount": amount}, config)
            print(graph.invoke(Command(resume="no"), config)["outcome"])
        alice.join()
