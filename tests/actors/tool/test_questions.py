import asyncio
from dataclasses import dataclass

import pytest

from interlock import (
    Agent,
    Answer,
    ApprovalPolicy,
    Approve,
    Context,
    HumanInputTimeoutError,
    Reject,
    Review,
    Scope,
    ask_human,
    tool,
)
from tests.support.kit import StrictModel, calls, decide, ended, mail_tool, pause, records, run

BRIEF = 0.05


def asker(body, **options):
    """An agent whose one call awaits `body(ctx)`, and the list of what that has returned."""
    got = []

    @tool(**{"interactive": True} | options)
    async def ask(ctx: Context):
        got.append(await body(ctx))

    return Agent("ops", StrictModel(calls(("ask", {}))), tools=[ask]), got


def answer(serve, agent, request, decision, by="alice"):
    """Decides on a new worker."""
    return decide(serve(agent), request, decision, by)


@dataclass
class Address:
    city: str
    floor: int = 0


REGIONS = [{"id": "eu", "label": "Europe", "description": "Dublin"}, "us"]
FORMS = {
    "text": (lambda ctx: ctx.input("Name?"), [Answer(3), Answer(None), True], Answer("Ada"), "Ada"),
    "integer": (lambda ctx: ctx.input("How many?", type=int), [Answer("x"), Answer(True), Answer(1.5)], Answer(3), 3),
    "bool": (lambda ctx: ctx.input("Sure?", type=bool), [Answer("false"), Answer(0)], False, False),
    "object": (lambda ctx: ctx.input("Where?", type=Address), [Answer({})], Answer({"city": "Oslo"}), Address("Oslo")),
    "schema": (lambda ctx: ctx.input("Port?", schema={"minimum": 1024}), [Answer(80)], Answer(8080), 8080),
    "select": (lambda ctx: ctx.select("Region?", REGIONS), [Answer("mars"), True], Answer(" europe\n"), "eu"),
    "edit": (lambda ctx: ctx.review("draft"), [Answer(3)], Answer("final"), Review(True, "final")),
    "fixed": (lambda ctx: ctx.review("a", editable=False), [Answer("b")], Approve(note="ok"), Review(True, "a", "ok")),
    "refused": (lambda ctx: ctx.review("a"), [Approve({"x": 1})], Reject("no"), Review(False, "a", "no")),
    "granted": (lambda ctx: ctx.authorize("drop", reason="old"), [Answer("yes"), Answer(1)], True, True),
    "withheld": (lambda ctx: ctx.authorize("drop", reason="old"), [Answer("no")], False, False),
    "json": (lambda ctx: ctx.interrupt({"rows": [1]}), [Approve({"x": 1})], Answer([{"a": None}]), [{"a": None}]),
}


@pytest.mark.parametrize(("body", "unfit", "fit", "expected"), FORMS.values(), ids=FORMS)
def test_a_question_refuses_unfit_answers_and_stays_open_for_one_that_fits(serve, body, unfit, fit, expected):
    agent, got = asker(body)
    client = serve(agent)
    request = pause(client)
    assert (request.kind, request.tool_name) == ("question", "ask")
    for decision in unfit:
        receipt = client.decide(request.id, decision, by="alice")
        assert (receipt.outcome, bool(receipt.message)) == ("invalid", True)
    assert client.pending() == [request]
    assert answer(serve, agent, request, fit).status == "completed"
    assert got == [expected]


def test_each_round_of_a_loop_is_asked_once_and_its_work_runs_once(serve):
    work = []

    async def rounds(ctx):
        said = []
        for number in range(3):
            await ctx.progress(f"round {number}")
            drafted = await ctx.step("draft", lambda: work.append(ctx.idempotency_key) or len(work))
            said.append((drafted, await ctx.input("Comment?")))
        return said

    agent, got = asker(rounds)
    result = run(client := serve(agent))
    for word in "abc":
        result = answer(serve, agent, result.interrupt.pending, Answer(word))
    assert got == [[(1, "a"), (2, "b"), (3, "c")]]
    assert work == [work[0]] * 3
    assert result.usage.tool_calls == 1
    assert [r.payload["text"] for r in records(client, result.run_id, "progress")] == ["round 0", "round 1", "round 2"]


def test_a_finished_sibling_does_not_run_again_after_the_answer(serve):
    sent, model = [], StrictModel(calls(("mail", {"to": "a"}), ("ask_human", {"question": "More?"})))
    agent = Agent("ops", model, tools=[mail_tool(sent, requires_confirmation=False), ask_human])
    answer(serve, agent, pause(serve(agent)), Answer("no"))
    assert sent == ["a"]
    assert [result.content for result in model.results] == ["sent to a", "no"]


def test_the_model_can_offer_options_and_hears_a_refusal_to_answer(serve):
    model = StrictModel(calls(("ask_human", {"question": "Colour?", "options": ["red", "blue"]})))
    agent = Agent("ops", model, tools=[ask_human])
    request = pause(serve(agent))
    assert (request.prompt, [option.id for option in request.question.options]) == ("Colour?", ["red", "blue"])
    assert answer(serve, agent, request, Reject("ask Bo")).status == "completed"
    assert "declined to answer: ask Bo" in model.results[0].content


def test_an_answer_never_reaches_the_question_that_a_deploy_put_in_its_place(serve):
    async def changed(ctx):
        table = await ctx.input("Table to drop?")
        await ctx.progress("dropping")
        return table

    old, _ = asker(lambda ctx: ctx.input("Table to keep?"))
    new, got = asker(changed)
    again = answer(serve, new, pause(client := serve(old)), Answer("users")).interrupt.pending
    assert (again.prompt, got) == ("Table to drop?", [])
    answer(serve, new, again, Answer("scratch"))
    assert got == ["scratch"]
    assert [r.payload["text"] for r in records(client, again.run_id, "progress")] == ["dropping"]


def test_a_tool_may_catch_a_timeout(serve):
    async def patient(ctx):
        try:
            return await ctx.input("Name?", timeout=0.3)
        except HumanInputTimeoutError:
            return "nobody"

    agent, got = asker(patient)
    request = pause(serve(agent))
    client = serve(agent)
    assert ended(client, request.run_id).status == "completed"
    assert got == ["nobody"]
    assert client.decide(request.id, Answer("late"), by="alice").outcome == "expired"


async def in_task_group(ctx, **options):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(ctx.input(prompt, **options)) for prompt in "AB"]
    return [task.result() for task in tasks]


async def gathered(ctx, **options):
    return await asyncio.gather(ctx.input("A", **options), ctx.input("B", **options))


async def one_by_one(ctx, **options):
    return [await ctx.input(prompt, **options) for prompt in "AB"]


async def swallowing(ctx):
    try:
        return await one_by_one(ctx)
    except Exception:
        return "swallowed"


@pytest.mark.parametrize("body", [one_by_one, gathered, in_task_group])
@pytest.mark.also_in_memory("read_hash")
def test_an_uncaught_timeout_fails_the_run_and_nothing_more_is_asked(serve, body):
    agent, got = asker(lambda ctx: body(ctx, timeout=BRIEF))
    client = serve(agent)
    result = ended(client, client.submit("ops", "go"))
    assert (result.status, result.stop_reason, got) == ("failed", "human_input_timeout", [])
    assert client.stats().total == 1


def test_with_on_timeout_reject_the_model_hears_of_the_timeout(serve):
    agent, _ = asker(lambda ctx: ctx.input("Name?", approval=ApprovalPolicy(timeout=BRIEF, on_timeout="reject")))
    client = serve(agent)
    assert ended(client, client.submit("ops", "go")).status == "completed"
    assert "nobody answered in time" in agent.llm.results[0].content


@pytest.mark.parametrize("body", [swallowing, gathered, in_task_group])
def test_each_answer_reaches_its_question_however_the_tool_awaits_them(serve, body):
    agent, got = asker(body)
    result = run(serve(agent))
    while result.interrupted:
        request = result.interrupt.pending
        result = answer(serve, agent, request, Answer(request.prompt.lower()))
    assert got == [["a", "b"]]


def test_a_step_beside_a_question_runs_once(serve):
    work = []

    async def slow():
        await asyncio.sleep(BRIEF)
        work.append("done")
        return (1, 2)

    agent, got = asker(lambda ctx: asyncio.gather(ctx.step("slow", slow), ctx.input("Name?")))
    answer(serve, agent, pause(serve(agent)), Answer("Ada"))
    assert (got, work) == ([[[1, 2], "Ada"]], ["done"])


def test_a_step_that_raised_runs_once_and_raises_alike_at_each_entry(serve):
    tries, caught = [], []

    async def recovering(ctx):
        try:
            await ctx.step("fetch", lambda: tries.append(1) or 1 / 0)
        except Exception as error:
            caught.append(repr(error))
        return await ctx.input("By hand?")

    agent, got = asker(recovering)
    answer(serve, agent, pause(serve(agent)), Answer("7"))
    assert (got, tries) == (["7"], [1])
    assert caught == [caught[0]] * 2
    assert "ZeroDivisionError" in caught[0]


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (lambda ctx: ctx.input("Name?"), {"interactive": False}, "interactive=True"),
        (lambda ctx: ctx.input("Name?", timeout=-1), {}, "timeout must be"),
        (lambda ctx: ctx.input("Name?", timeout=1e18), {}, "over ten years"),
        (lambda ctx: ctx.input("Name?", schema={"type": "txt"}), {}, "not a usable JSON Schema"),
        (lambda ctx: ctx.select("Which?", []), {}, "list of options"),
        (lambda ctx: ctx.select("Which?", ["a"], recommendation="b"), {}, "not one of the options"),
        (lambda ctx: ctx.authorize("drop", reason="old", risk="huge"), {}, "risk must be"),
        (lambda ctx: ctx.step("sum", 3), {}, "takes a function"),
        (lambda ctx: ctx.step("ask", lambda: ctx.input("Name?")), {}, "inside ctx.step"),
    ],
)
def test_a_question_that_cannot_be_asked_is_an_error_that_says_why(serve, body, options, reason):
    agent, _ = asker(body, **options)
    assert run(serve(agent)).status == "completed"
    assert reason in agent.llm.results[0].content


def test_the_runs_user_may_answer_a_plain_question_but_not_authorize(serve):
    async def body(ctx):
        table = await ctx.input("Table?")
        return await ctx.authorize(f"drop {table}", reason="unused", risk="high"), ctx.approved_by, ctx.metadata

    agent, got = asker(body, approval=ApprovalPolicy(["alice", "uma"]))
    client = serve(agent)
    question = decide(client, pause(client, scope=Scope(user="uma"), metadata={"n": 1}), True).interrupt.pending
    assert client.decide(question.id, Answer("users"), by="eve").outcome == "forbidden"
    grant = answer(serve, agent, question, Answer("scratch"), by="uma").interrupt.pending
    assert (grant.prompt, grant.question.details) == ("drop scratch", {"reason": "unused", "risk": "high"})
    assert client.decide(grant.id, True, by="uma").outcome == "forbidden"
    answer(serve, agent, grant, True)
    assert got == [(True, ("alice",), {"n": 1})]


def test_stats_count_requests_by_kind_tool_and_outcome(serve):
    made = calls(("mail", {"to": "a"}), ("mail", {"to": "b"}), ("ask_human", {"question": "More?"}))
    agent = Agent("ops", StrictModel(made), tools=[mail_tool([]), ask_human])
    client = serve(agent)
    assert (client.stats().total, client.stats().latest) == (0, None)
    first, second = run(client).interrupt.pendings
    decide(client, first, True)
    question = answer(serve, agent, second, False).interrupt.pending
    stats = client.stats()
    assert (stats.total, stats.pending, stats.latest.action) == (3, 1, question)
    assert stats.by_kind == {"approval": 2, "question": 1}
    assert stats.by_tool == {"mail": 2, "ask_human": 1}
    assert stats.by_outcome == {"approved": 1, "rejected": 1, "pending": 1}
    assert client.stats(tenant="other").total == 0


def test_a_settlement_masks_the_secret_fields_of_its_answer(serve, monkeypatch):
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "a key that only tests use")
    schema = {"type": "object", "properties": {"user": {"type": "string"}, "pin": {"writeOnly": True}}}
    agent, got = asker(lambda ctx: ctx.input("Login?", schema=schema))
    client = serve(agent)
    request = pause(client)
    answer(serve, agent, request, Answer({"user": "ada", "pin": "4711"}))
    assert got == [{"user": "ada", "pin": "4711"}]
    assert client.request(request.id).settlement.value == {"user": "ada", "pin": "[secret]"}
    assert "'4711'" not in str(client.journal(request.run_id))
