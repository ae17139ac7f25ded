"""The stand-in `Context`, beside the real one."""

import asyncio
from dataclasses import dataclass
from enum import Enum

import pydantic
import pytest

from interlock import (
    Agent,
    Answer,
    ApprovalPolicy,
    Approve,
    Context,
    HumanInputTimeoutError,
    InterlockError,
    Reject,
    Scope,
    StateError,
    tool,
)
from interlock.models import FunctionLLM
from interlock.schemas.text import MASK
from interlock.testing import ScriptedContext, ScriptedLLM, UnansweredQuestion, in_memory

PAIR = ApprovalPolicy(["ann", "bob"], quorum=2)
STAYS_OPEN = "the question stays open"


class Size(Enum):
    SMALL = "small"


class Order(pydantic.BaseModel):
    count: int = pydantic.Field(gt=0)
    size: Size


@dataclass
class Even:
    number: int

    def __post_init__(self):
        if self.number % 2:
            raise ValueError("it is odd")


def fail():
    raise KeyError("disk")


async def twice_at_once(ctx):
    return await asyncio.gather(ctx.step("same", list), ctx.step("same", list))


# What the tool does, the answers, and part of what must come of it.
CASES = {
    "label": (lambda ctx: ctx.select("?", [{"id": "eu", "label": "Europe 🌍"}]), [" europe 🌍"], "'eu'"),
    "no such option": (lambda ctx: ctx.select("?", ["eu"]), ["mars"], STAYS_OPEN),
    "model": (lambda ctx: ctx.input("?", type=Order), [{"count": 2, "size": Size.SMALL}], "Size.SMALL"),
    "out of range": (lambda ctx: ctx.input("?", type=Order), [{"count": 0, "size": "small"}], STAYS_OPEN),
    "asked again": (lambda ctx: ctx.input("?", type=Even), [{"number": 1}, {"number": 2}], "number=2"),
    "not a number": (lambda ctx: ctx.interrupt("?"), [float("nan")], STAYS_OPEN),
    "too large": (lambda ctx: ctx.input("?"), ["x" * 2**21], STAYS_OPEN),
    "approval for text": (lambda ctx: ctx.input("?"), [True], STAYS_OPEN),
    "no": (lambda ctx: ctx.input("?", type=bool), [False], "False"),
    "no under a quorum": (lambda ctx: ctx.input("?", type=bool, approval=PAIR), [False], "declined"),
    "declined": (lambda ctx: ctx.input("?"), [Reject("not mine")], "declined to answer: not mine"),
    "expired": (lambda ctx: ctx.input("?", timeout=60), [HumanInputTimeoutError], "nobody answered"),
    "edited": (lambda ctx: ctx.review("draft"), ["final"], "approved=True, content='final'"),
    "noted": (lambda ctx: ctx.review("draft"), [Approve(note="fine")], "content='draft', note='fine'"),
    "not editable": (lambda ctx: ctx.review("draft", editable=False), ["final"], STAYS_OPEN),
    "edit under a quorum": (lambda ctx: ctx.review("draft", approval=PAIR), ["final"], STAYS_OPEN),
    "yes as text": (lambda ctx: ctx.authorize("?", reason="r"), ["yes"], STAYS_OPEN),
    "always": (lambda ctx: ctx.authorize("?", reason="r"), [Approve(always=True)], STAYS_OPEN),
    "empty secret": (lambda ctx: ctx.secret("?"), [""], STAYS_OPEN),
    "secret by quorum": (lambda ctx: ctx.secret("?", approval=PAIR), [], "cannot have a quorum"),
    "bad timeout": (lambda ctx: ctx.input("?", timeout=-1), [], "timeout must be"),
    "question in a step": (lambda ctx: ctx.step("s", lambda: ctx.input("?")), [], "inside ctx.step"),
    "step as JSON": (lambda ctx: ctx.step("s", lambda: (Size.SMALL, 1)), [], "['small', 1]"),
    "step that raises": (lambda ctx: ctx.step("s", fail), [], "InterlockError(\"the step 's' raised KeyError"),
    "step beyond JSON": (lambda ctx: ctx.step("s", lambda: float("inf")), [], "the step 's' raised"),
    "shared step name": (twice_at_once, [], "two tasks"),
}


def doing(work, interactive=True):
    @tool(interactive=interactive)
    async def act(ctx: Context) -> str:
        """Acts."""
        try:
            return repr(await work(ctx))
        except Exception as error:
            return repr(error)

    return act


def relay(messages):
    return messages[-1].content if messages[-1].role == "tool" else ScriptedLLM.tool_call("act", {})


def scripted(act, answers):
    try:
        return asyncio.run(act(ScriptedContext(act, answers)))
    except UnansweredQuestion:
        return STAYS_OPEN


@pytest.fixture(scope="module")
def for_real():
    """Runs a case on a worker."""

    async def work(ctx):
        return await CASES[ctx.metadata["case"]][0](ctx)

    def run(case):
        run_id = client.submit("ops", "go", metadata={"case": case})
        for answer in CASES[case][1]:
            request = client.wait(run_id).interrupt.pending
            decision = answer if isinstance(answer, bool | Approve | Reject) else Answer(answer)
            if answer is HumanInputTimeoutError:
                client.clock.advance(60)
            elif client.decide(request.id, decision, by="ann").outcome == "invalid":
                return STAYS_OPEN
        return client.wait(run_id).final_output

    with in_memory(Agent("ops", FunctionLLM(relay), tools=[doing(work)])) as client:
        yield run


@pytest.mark.parametrize("case", CASES)
def test_a_tool_gets_what_it_would_in_a_run(case, for_real):
    work, answers, expected = CASES[case]
    outcome = scripted(doing(work), answers)
    assert expected in outcome
    assert outcome == for_real(case)


def test_a_secret_that_is_a_word_of_its_own_question_reaches_the_tool():
    agent = Agent("ops", FunctionLLM(relay), tools=[doing(lambda ctx: ctx.secret("Key?"))])
    with in_memory(agent):
        paused = agent.run("go")
        assert MASK in agent.resume(Answer("secret"), scope=paused.interrupt.scope).final_output


def test_questions_steps_and_progress_are_recorded():
    @tool(interactive=True, approval=PAIR)
    async def release(ctx: Context, version: str) -> str:
        """Releases."""
        await ctx.progress("building 🔨")
        built = await ctx.step("build", lambda: (ctx.progress("from a thread"), [version])[1:])
        built.clear()
        region = await ctx.select("Where?", ["eu", "us"], timeout=60)
        await ctx.authorize("Go?", reason="it is live")
        return await ctx.step("ship", fail) + region

    ctx = ScriptedContext(release, ["EU", True, "spare"])
    with pytest.raises(InterlockError, match="KeyError") as raised:
        asyncio.run(release(ctx, "2.1"))
    assert ctx.progress_lines == ["building 🔨", "from a thread"]
    assert ctx.steps == [("build", [["2.1"]]), ("ship", raised.value)]
    assert [(each.prompt, each.question.form, each.approvers, each.quorum, each.timeout) for each in ctx.asked] == [
        ("Where?", "select", ("ann", "bob"), 1, 60),
        ("Go?", "authorize", ("ann", "bob"), 2, None),
    ]
    assert ctx.unused_answers == ["spare"]


def test_a_sync_tool_has_the_runs_fields_also_in_an_async_test():
    @tool
    def report(ctx: Context) -> list:
        """Reports."""
        ctx.progress("started")
        return [ctx.scope.user, ctx.metadata, ctx.approved_by, ctx.idempotency_key, ctx.cancelled]

    async def in_a_loop():
        return report(ctx)

    ctx = ScriptedContext(
        report, scope=Scope(user="cy"), metadata={"ids": (1,)}, approved_by=[" Ann"], idempotency_key="k"
    )
    assert report(ctx) == ["cy", {"ids": [1]}, ("ann",), "k", False]
    ctx.cancel()
    assert asyncio.run(in_a_loop())[-1] is True
    assert ctx.progress_lines == ["started", "started"]
    assert ScriptedContext(report).idempotency_key != ScriptedContext(report).idempotency_key


def test_a_tool_that_is_not_interactive_or_not_async_cannot_ask():
    @tool(interactive=True)
    def blocking(ctx: Context) -> str:
        """Asks."""
        return asyncio.run(ctx.input("?"))

    assert "interactive=True" in scripted(doing(lambda ctx: ctx.input("?"), interactive=False), ["a"])
    with pytest.raises(StateError, match="declare blocking async"):
        blocking(ScriptedContext(blocking, ["a"]))


@pytest.mark.parametrize(("answers", "complaint"), [([], "no answer to question 1, 'Age\\?'"), (["x"], "not fit")])
def test_a_fault_in_the_script_is_named_and_passes_the_tools_except(answers, complaint):
    act = doing(lambda ctx: ctx.input("Age?", type=int))
    with pytest.raises(UnansweredQuestion, match=complaint):
        asyncio.run(act(ScriptedContext(act, answers)))


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"tool": ["eu"]}, "the tool first"),
        ({"answers": "eu"}, "list of answers"),
        ({"scope": "acme"}, "must be a Scope"),
        ({"metadata": {"n": float("nan")}}, "fit in JSON"),
        ({"approved_by": "ann"}, "list of names"),
    ],
)
def test_bad_arguments_are_refused(given, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        ScriptedContext(**{"tool": doing(None)} | given)
