import asyncio
import threading

import pytest

from interlock import Agent, Context, Policy, Tool, ToolResponse, current_run_id, tool
from tests.support.kit import PATIENCE, StrictModel, calls, decide, mail_tool, mails, pause, run


def test_calls_that_cannot_run_ask_nobody_and_the_model_reads_why(serve):
    sent = []
    bad = [{}, {"to": 3}, {"to": "a", "cc": "b"}, '{"to": ', None, ["a"]]
    model = StrictModel(calls(*(("mail", each) for each in bad), ("mial", {}), ("wipe", {"to": "a"})))
    tools = [mail_tool(sent), mail_tool(sent, name="wipe", effect="write")]
    assert run(serve(Agent("ops", model, tools=tools))).status == "completed"
    codes = ["invalid_arguments"] * len(bad) + ["unknown_tool", "permission_denied"]
    assert all(code in result.content and result.is_error for code, result in zip(codes, model.results, strict=True))
    assert sent == []


class Abort(BaseException):
    pass


class UnprintableError(Exception):
    def __str__(self):
        return self.missing


@pytest.mark.parametrize("is_async", [False, True])
def test_whatever_a_tool_raises_becomes_its_result(serve, is_async):
    errors = [ValueError("no\ud800pe"), SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError(), TimeoutError()]
    errors += [StopIteration(), Abort(), BaseExceptionGroup("several", [SystemExit()]), UnprintableError()]

    def fail(n: int):
        raise errors[n]

    async def fail_async(n: int):
        fail(n)

    model = StrictModel(calls(*(("fail", {"n": n}) for n in range(len(errors)))))
    client = serve(Agent("ops", model, tools=[tool(fail_async if is_async else fail, name="fail")]))
    assert run(client).status == "completed"
    for error, result in zip(errors, model.results, strict=True):
        assert result.is_error
        assert type(error).__name__ in result.content


def test_results_become_text_and_a_huge_one_fails_once(serve):
    values = [None, {"a": [1]}, ToolResponse("half", "partial"), ToolResponse("no", "error"), "x" * 10_000_000]
    started = []

    @tool(effect="read")
    def give(n: int):
        started.append(n)
        return values[n]

    model = StrictModel(calls(*(("give", {"n": n}) for n in range(5))))
    assert run(serve(Agent("ops", model, tools=[give]))).status == "completed"
    *small, huge = model.results
    assert [(r.content, r.is_error) for r in small] == [
        ("", False),
        ('{"a":[1]}', False),
        ("half", False),
        ("no", True),
    ]
    assert "too_large" in huge.content
    assert sorted(started) == [0, 1, 2, 3, 4]


def test_reads_run_side_by_side_and_are_answered_in_call_order(serve):
    together = threading.Barrier(3, timeout=PATIENCE)

    @tool(effect="read")
    def look(at: str):
        together.wait()
        return at

    model = StrictModel(calls(*(("look", {"at": at}) for at in "abc")))
    run(serve(Agent("ops", model, tools=[look])))
    assert [result.content for result in model.results] == ["a", "b", "c"]


def test_a_tool_learns_its_run_and_its_approver(serve):
    seen = []

    @tool(requires_confirmation=True)
    def act(ctx: Context):
        seen.append((ctx.run_id, current_run_id(), ctx.metadata, ctx.approved_by))

    client = serve(Agent("ops", StrictModel(calls(("act", {}))), tools=[act]))
    result = decide(client, pause(client, metadata={"ticket": 7}), True, by=" Alice ")
    assert seen == [(result.run_id, result.run_id, {"ticket": 7}, ("alice",))]


def test_confirmation_is_decided_per_call_and_an_unclear_answer_denies(serve):
    sent, answers = [], {"friend": False, "stranger": True, "none": None, "one": 1}
    model = StrictModel(mails(*answers, "raises"))
    mail = mail_tool(sent, requires_confirmation=lambda arguments: answers[arguments["to"]])
    client = serve(Agent("ops", model, tools=[mail]))
    request = pause(client)
    assert [each.arguments for each in client.pending()] == [{"to": "stranger"}]
    assert sent == ["friend"]
    decide(client, request, True)
    assert sent == ["friend", "stranger"]
    assert ["check_failed" in result.content for result in model.results] == [False, False, True, True, True]


def test_a_subclass_with_a_json_schema_decides_its_own_confirmation(serve):
    class Pay(Tool):
        def run(self, **arguments):
            return arguments

        def needs_confirmation(self, parameters):
            return parameters["amount"] > 10

    pay = Pay(parameters={"properties": {"amount": {"type": "integer", "default": 50}}})
    client = serve(Agent("ops", StrictModel(calls(("Pay", {"amount": 1}), ("Pay", {}))), tools=[pay]))
    assert pause(client).arguments == {"amount": 50}


def test_an_allowed_write_still_waits_for_a_person(serve):
    mail = mail_tool([], requires_confirmation=False, effect=" Write ")
    client = serve(Agent("ops", StrictModel(mails("a")), tools=[mail], policy=Policy(allow_effects=["write"])))
    assert pause(client).tool_name == "mail"
