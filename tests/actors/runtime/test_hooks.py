import pytest

from interlock import Agent, Answer, ApprovalPolicy, Approve, CallableGuardrail, Hook, ask_human, current_run_id
from tests.support.kit import StrictModel, calls, decide, ended, mailer, pause, records, run

TO_THE_PAUSE = ["on_run_start", "before_model", "after_model", "on_interrupt"]
AFTER_IT = ["before_tool", "after_tool", "before_model", "after_model", "on_run_end"]
EVENTS = {*TO_THE_PAUSE, *AFTER_IT, "on_guardrail_trip", "on_error"}


def hook(react, asynchronous=False):
    """Calls `react(event, *arguments)` for all nine events."""

    def method(event):
        def plain(self, *arguments, **_):
            return react(event, *arguments)

        async def awaited(self, *arguments, **_):
            return react(event, *arguments)

        return awaited if asynchronous else plain

    return type("Watcher", (Hook,), {event: method(event) for event in EVENTS})()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_hooks_hear_each_event_once_and_in_order_across_a_pause(serve, asynchronous):
    heard = []
    watcher = hook(lambda event, *arguments: heard.append((event, current_run_id(), arguments)), asynchronous)
    agent, _ = mailer("a", hooks=[watcher])
    request = pause(serve(agent))
    decide(serve(agent), request, True)
    assert [entry[:2] for entry in heard] == [(event, request.run_id) for event in TO_THE_PAUSE + AFTER_IT]
    given = {event: arguments for event, _, arguments in heard}
    assert (given["on_run_start"], given["on_interrupt"], given["on_run_end"]) == (("go",), ([request],), ("done",))
    assert given["before_tool"] == given["after_tool"][:2] == ("mail", {"to": "a"})
    assert given["after_tool"][2].text == "sent to a"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_hooks_hear_of_a_tripped_guardrail_and_the_error(serve, asynchronous):
    heard = []
    watcher = hook(lambda event, *arguments: heard.append((event, *map(str, arguments))), asynchronous)
    agent, _ = mailer("a", hooks=[watcher], input_guardrails=[CallableGuardrail(lambda text: False, message="no")])
    assert run(serve(agent)).status == "blocked"
    assert heard == [("on_guardrail_trip", "input", "no"), ("on_error", "no")]


@pytest.mark.parametrize("failing", sorted({*TO_THE_PAUSE, *AFTER_IT}))
def test_a_hook_that_raises_fails_the_run_and_repeats_nothing(serve, failing):
    heard = []

    def react(event, *_):
        heard.append(event)
        if event in (failing, "on_error"):
            raise RuntimeError("broken")

    agent, sent = mailer("a", hooks=[hook(react)], confirm=lambda tool, parameters: True)
    client = serve(agent)
    result = ended(client, client.submit("ops", "go"))
    assert (result.status, result.error.code, client.pending()) == ("failed", "hook_failed", [])
    assert failing in result.error.message
    assert heard[heard.index(failing) :] == [failing, "on_error"]
    assert sent == (["a"] if failing in ("after_tool", "on_run_end") else [])


def test_hooks_cannot_change_what_they_see(serve):
    def meddle(event, *arguments):
        for argument in arguments:
            for call in getattr(argument, "tool_calls", ()):
                call.arguments.clear()
            if event == "on_interrupt":
                argument[0].arguments.clear()
            if isinstance(argument, dict | list):
                argument.clear()
        return "replaced"

    agent, sent = mailer("a", hooks=[hook(meddle)])
    request = pause(serve(agent))
    assert decide(serve(agent), request, True).final_output == "done"
    assert (request.arguments, sent, agent.llm.results[0].content) == ({"to": "a"}, ["a"], "sent to a")


def test_confirm_decides_each_call_and_is_journaled(serve):
    agent, sent = mailer("a", "b", confirm=lambda tool, parameters: (tool.name, parameters) == ("mail", {"to": "b"}))
    result = run(client := serve(agent))
    assert (result.status, sent) == ("completed", ["b"])
    decisions = [(r.facts["verdict"], r.facts["by"]) for r in records(client, result.run_id, "decision")]
    assert decisions == [("reject", "confirm"), ("approve", "confirm")]


@pytest.mark.parametrize("confirm", [lambda *_: "no", lambda *_: 1, lambda *_: None, lambda *_: 1 / 0])
def test_anything_but_true_from_confirm_rejects(serve, confirm):
    agent, sent = mailer("a", confirm=confirm)
    assert (run(serve(agent)).status, sent) == ("completed", [])


def test_hitl_hook_may_edit_a_call_or_leave_it_to_people(serve):
    async def hitl_hook(pending):
        return Approve({"to": "c"}) if pending.arguments == {"to": "a"} else None

    agent, sent = mailer("a", "b", hitl_hook=hitl_hook)
    (left,) = run(serve(agent)).interrupt.pendings
    decide(serve(agent), left, True)
    assert sent == ["c", "b"]


@pytest.mark.parametrize(
    ("hitl_hook", "stop_reason"),
    [
        (lambda pending: Answer("Ada"), "completed"),
        (lambda pending: Answer(3), "human_input_failed"),
        (lambda pending: "Ada", "human_input_failed"),
        (lambda pending: 1 / 0, "human_input_failed"),
    ],
)
def test_hitl_hook_answers_a_question_or_fails_the_run(serve, hitl_hook, stop_reason):
    model = StrictModel(calls(("ask_human", {"question": "Name?"})))
    assert run(serve(Agent("ops", model, tools=[ask_human], hitl_hook=hitl_hook))).stop_reason == stop_reason


@pytest.mark.parametrize("field", ["confirm", "hitl_hook"])
@pytest.mark.parametrize("approval", [ApprovalPolicy(["*"]), ApprovalPolicy(quorum=2)])
def test_code_never_decides_for_listed_approvers_or_a_quorum(serve, field, approval):
    agent, sent = mailer("a", approval=approval, **{field: lambda *_: True})
    assert (pause(serve(agent)).votes, sent) == ((), [])
