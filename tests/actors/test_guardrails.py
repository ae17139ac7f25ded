import threading

import pytest

from interlock import Agent, CallableGuardrail, GuardrailResult, GuardrailTripwireError
from tests.support.kit import StrictModel, mail_tool, mails, records, run, stored

BANNED = "swordfish"
clean = CallableGuardrail(lambda text: BANNED not in text, message="not that word")


def raises(text):
    raise ValueError(text)


def exits(text):
    raise SystemExit(text)


def hangs(text):
    return not threading.Event().wait(1)


@pytest.mark.parametrize("side", ["input_guardrails", "output_guardrails"])
def test_a_guardrail_that_does_not_clearly_pass_blocks(serve, side):
    checks = {"trips": lambda _: False, "raises": raises, "exits": exits, "hangs": hangs}
    checks |= {"none": lambda _: None, "one": lambda _: 1, "echo": lambda text: text}
    agents = []
    for name, check in checks.items():
        guardrail = CallableGuardrail(check)
        guardrail.timeout = 0.05 if check is hangs else 20
        agents.append(Agent(name, StrictModel(BANNED), **{side: [guardrail]}))
    client = serve(*agents)
    for agent in agents:
        result = client.wait(client.submit(agent.name, BANNED if side == "input_guardrails" else "hi"), timeout=20)
        assert (result.status, result.error.code, result.final_output) == ("blocked", "guardrail_tripped", None)
        assert BANNED not in repr([result, client.journal(result.run_id)])
        assert len(agent.llm.heard) == (side == "output_guardrails")


def test_run_raises_the_guardrails_message(serve):
    agent = Agent("ops", StrictModel(), input_guardrails=[clean])
    serve(agent)
    with pytest.raises(GuardrailTripwireError, match=r"^not that word$"):
        agent.run(BANNED)
    assert agent.run("hello").final_output == "done"


def test_blocked_text_is_stored_nowhere_but_the_call_before_it_is_kept(serve_real):
    model = StrictModel(mails("a", content=f"first {BANNED}"), f"then {BANNED}")
    mail = mail_tool([], requires_confirmation=False)
    client = serve_real(Agent("ops", model, tools=[mail], input_guardrails=[clean], output_guardrails=[clean]))
    assert [run(client, text).status for text in (BANNED, "hello")] == ["blocked", "blocked"]
    everything = repr(stored(serve_real))
    assert "sent to a" in everything
    assert BANNED not in everything


def test_later_guardrails_and_the_model_see_redacted_text(serve):
    redact = CallableGuardrail(lambda text: GuardrailResult(True, text=text.replace(BANNED, "fish")))
    model = StrictModel(f"no {BANNED}")
    client = serve(Agent("ops", model, input_guardrails=[redact, clean], output_guardrails=[redact, clean]))
    result = run(client, f"a {BANNED}")
    assert (model.heard[0][-1].content, result.final_output) == ("a fish", "no fish")
    assert BANNED not in repr(client.journal(result.run_id))


@pytest.mark.parametrize(("second", "status", "asked"), [("fine", "completed", 2), (BANNED, "blocked", 3)])
def test_a_failed_answer_goes_back_a_bounded_number_of_times(serve, second, status, asked):
    again = CallableGuardrail(lambda text: GuardrailResult(BANNED not in text, "rephrase", retry=True))
    model = StrictModel(BANNED, second)
    client = serve(Agent("ops", model, output_guardrails=[again]))
    result = run(client)
    assert (result.status, len(model.heard), result.usage.llm_calls) == (status, asked, asked)
    assert "rephrase" in model.heard[1][-1].content
    assert BANNED not in repr(records(client, result.run_id, "model_reply"))
