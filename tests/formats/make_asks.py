"""Wrote format-1-asks.json, when run as a file with `interlock` and `tests` of commit 1182676 on PYTHONPATH.

In that release an ask went through every stage, with a built-in model. A worker for one stage moves it one step.
"""

import json
import tempfile
from pathlib import Path

from dump import dump

from interlock import Answer, App, ApprovalPolicy, Reject, Scope
from interlock.broker.asking import open_ask
from interlock.broker.portal import client_portal
from interlock.schemas.asks import Ask
from interlock.schemas.run import FORMAT
from tests.support.servers import RedisServer, raw_client
from tests.support.waiting import until

DECISIONS = {"approved": True, "rejected": Reject("not today"), "answered": Answer("eu")}


def main():
    assert FORMAT == 1
    runs = {}
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        for fate, decision in DECISIONS.items():
            for steps in range(20):
                name = f"{fate}-{steps}"  # a policy each, so that a worker moves only this ask
                app = App(policies={name: ApprovalPolicy(["alice"])}, redis_url=server.url)
                with app.client as client:
                    runs[name] = advance(app, client, name, steps, decision)
                if runs[name]["next"] == "nothing":
                    break
        with raw_client(server.url, decode_responses=True, protocol=2) as redis:
            keys = dump(redis)
    Path(__file__).with_name("format-1-asks.json").write_text(json.dumps({"runs": runs, "keys": keys}) + "\n")


def advance(app, client, name, steps, decision):
    with app.worker():  # makes the policy known
        pass
    ask = Ask.to_answer("Where?", ["eu", "us"]) if isinstance(decision, Answer) else Ask.to_approve("Deploy", {"v": 2})
    run_id = client_portal().run(open_ask(client.aio, name, ask, Scope("acme", "ann"), name))
    decided = False

    async def head():
        return await client.aio.connection.find(run_id)

    def upcoming():
        run = client_portal().run(head()).run
        if run.ended:
            return "nothing"
        return ("decide" if decided else "person") if run.requests else run.op or "run_tools"

    stages = {"check_input": "guardrail", "call_model": "model", "run_tools": "tool", "decide": "approval"}
    for _ in range(steps):
        if (step := upcoming()) == "person":
            client.decide(client.get(run_id).interrupt.pending.id, decision, by="alice", timeout=0.01)
            decided = True
        else:
            with app.worker(stages=[stages.get(step, "guardrail")]):
                until(lambda step=step: upcoming() != step)
    return {"id": run_id, "next": upcoming(), "decided": decided}


if __name__ == "__main__":
    main()
