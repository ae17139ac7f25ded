import asyncio
import functools
import operator
import threading
from contextlib import suppress

import pytest

from interlock import Agent, Hook, LLMResponse, Message, ModelError, Scope, Usage, tool
from interlock.broker.transport.loop_thread import client_loop
from interlock.models import OpenAIChat, Price
from interlock.schemas.spending import Bill, Charge
from interlock.testing import ScriptedLLM
from tests.client.budgets.kit import Priced, rows
from tests.support.kit import PATIENCE, StrictModel, calls, records, run
from tests.support.model_server import Reply, Stall, Stream
from tests.support.openai_server import API_KEY, MODEL, OpenAIServer, chunk, completion, failure
from tests.support.servers import unused_port
from tests.support.waiting import until

ANSWER = (11 + 4) / 1e6


@pytest.fixture(scope="module")
def server():
    with OpenAIServer() as server:
        yield server


@pytest.fixture
def remote(server):
    return OpenAIChat(MODEL, base_url=server.url, api_key=API_KEY, price=Price(1, 1))


def answered_by(model):
    return Reply(completion("done").body | {"model": model})


def test_a_fallback_is_counted_under_the_model_that_answered_beside_the_request_that_broke(serve, server, remote):
    class Fallback:
        async def chat(self, messages, *, tools):
            try:
                return await remote.chat(messages, tools=tools)
            except ModelError:
                return await remote.chat(messages, tools=tools)

    client = serve(Agent("ops", Fallback()))
    server.script(
        failure(500), answered_by("backup"), Reply(Stream([chunk(content="half"), None])), answered_by("backup")
    )
    assert run(client).status == run(client).status == "completed"
    backup, broken = client.tenants.usage(since="today").rows
    assert (backup.model, backup.llm_calls, backup.cost, backup.estimated_calls) == ("backup", 2, 2 * ANSWER, 0)
    assert (broken.model, broken.llm_calls, broken.estimated_calls) == (MODEL, 1, 1)
    assert broken.cost == broken.total_tokens / 1e6 > 0


def test_a_request_that_times_out_is_counted_and_one_that_reaches_nobody_is_not(serve, server):
    class Impatient:
        async def chat(self, messages, *, tools):
            for url in (f"http://127.0.0.1:{unused_port()}/v1", server.url):
                with suppress(ModelError):
                    await OpenAIChat(MODEL, base_url=url, api_key=API_KEY, price=Price(1, 1), timeout=0.2).chat(
                        messages
                    )
            return LLMResponse(content="sorry", usage=Usage())

    client = serve(Agent("ops", Impatient()))
    server.script(Reply(Stall()))
    run(client)
    assert {model: calls for (_, model), (calls, _) in rows(client).items()} == {MODEL: 1, "Impatient": 1}


def test_a_tools_own_cost_and_its_call_of_a_model_are_its_agents(serve, server, remote):
    @tool(cost=0.5)
    async def translate():
        return (await remote.chat([Message("user", "hello")])).content

    client = serve(Agent("ops", StrictModel(calls(("translate", {}))), tools=[translate]))
    server.script(completion("hallo"))
    run(client)
    assert rows(client) == {("ops", None): (0, 0.5), ("ops", MODEL): (1, ANSWER), ("ops", "StrictModel"): (2, 0)}
    assert client.tenants.usage().cost == pytest.approx(0.5 + ANSWER)


def test_summaries_are_counted(serve):
    model = Priced()
    client = serve(Agent("ops", model, max_context_tokens=1000))
    runs = [run(client, "word " * 400, scope=Scope(session="long")).run_id for _ in range(3)]
    assert any(records(client, run_id, "summary") for run_id in runs)
    assert rows(client) == {("ops", "small"): (model.calls, model.calls)}


@pytest.mark.also_in_memory("charge")
def test_a_call_is_counted_though_its_run_is_deleted_before_the_reply_is_stored(serve):
    answered, erased = threading.Event(), threading.Event()

    class Slow(Hook):
        async def after_model(self, response):
            answered.set()
            await asyncio.to_thread(erased.wait, PATIENCE)

    client = serve(Agent("ops", Priced(), hooks=[Slow()]))
    client.submit("ops", "go", scope=Scope(user="ann"))
    assert answered.wait(PATIENCE)
    assert client.tenants.erase("default", user="ann").runs == 1
    erased.set()
    assert until(lambda: rows(client)) == {("ops", "small"): (1, 1)}


def test_costs_add_up_without_drift(serve):
    client = serve(Agent("ops", ScriptedLLM(["done"])))
    run_id, cost = run(client).run_id, 0.1
    bill = Bill("ops", [Charge.of_model("small", Usage(cost=cost))] * 50)

    async def charge():
        connection = client.aio.connection
        head = await connection.find(run_id)
        for _ in range(100):
            await connection.spending.charge(head.run, bill)

    client_loop().run(charge())
    assert rows(client)["ops", "small"] == (5000, 500) != (5000, functools.reduce(operator.add, [cost] * 5000))
    assert client.tenants.usage().cost_this_month == 500
