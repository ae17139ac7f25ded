import pytest

from interlock import Agent, CallableGuardrail, GuardrailResult, Message, Scope, Secret, StateError, tool
from tests.support.kit import PATIENCE, StrictModel, calls, decide, mail_tool, mailer, mails, pause, run

POLITE = [CallableGuardrail(lambda text: "rude" not in text, message="be polite")]


def fork(client, run_id, number, **options):
    return client.wait(client.fork(run_id, client.history(run_id)[number], **options), timeout=PATIENCE)


def ungated(sent, *, tool_options=(), **options):
    mail = mail_tool(sent, requires_confirmation=False, **dict(tool_options))
    return Agent("ops", StrictModel(mails("a", "b")), tools=[mail], **options)


def test_history_has_a_checkpoint_after_the_input_each_reply_and_each_whole_turn(serve):
    client = serve(ungated([]))
    history = client.history(run(client).run_id)
    assert [(each.after, len(each.messages)) for each in history] == [
        ("input", 1),
        ("model", 2),
        ("tool", 4),
        ("model", 5),
    ]


def test_a_fork_goes_on_from_edited_messages_and_leaves_the_original_and_its_session(serve):
    sent, scope = [], Scope(user="ann", session="chat")
    agent = ungated(sent)
    client = serve(agent)
    original = run(client, scope=scope)
    before = client.journal(original.run_id), client.sessions.load(scope=scope)
    edit = lambda messages: [*messages[:-1], Message("tool", "bounced", tool_call_id="c1")]  # noqa: E731
    result = fork(serve(agent), original.run_id, 2, edit=edit)
    assert (result.status, result.scope, sent) == ("completed", Scope(user="ann"), ["a", "b"])
    assert [each.content for each in agent.llm.results] == ["sent to a", "bounced"]
    assert (client.journal(original.run_id), client.sessions.load(scope=scope)) == before
    assert client.get(original.run_id) == original


@pytest.mark.parametrize(
    ("guardrails", "number", "message"),
    [
        ("input_guardrails", 0, Message("user", "rude")),
        ("input_guardrails", 0, Message("system", "rude")),
        ("tool_result_guardrails", 2, Message("tool", "rude", tool_call_id="c1")),
        ("output_guardrails", 3, Message("assistant", "rude")),
    ],
)
def test_an_edit_passes_the_guardrails_of_its_role(serve, guardrails, number, message):
    agent = ungated([], **{guardrails: POLITE})
    client = serve(agent)
    result = fork(client, run(client).run_id, number, edit=lambda messages: [*messages[:-1], message])
    assert (result.status, len(agent.llm.heard)) == ("blocked", 2)
    assert "rude" not in repr(client.journal(result.run_id))


def test_an_edit_is_redacted_before_the_model_reads_it(serve):
    redact = CallableGuardrail(lambda text: GuardrailResult(True, text=text.replace("4111", "####")))
    agent = Agent("ops", StrictModel(), input_guardrails=[redact])
    client = serve(agent)
    fork(client, run(client).run_id, 0, edit=[Message("user", "card 4111")])
    assert agent.llm.heard[-1] == [Message("user", "card ####")]


def test_a_call_that_the_original_started_needs_approval_in_every_later_fork(serve):
    sent = []
    agent = ungated(sent)
    client = serve(agent)
    first = fork(client, run(client).run_id, 0)
    second = fork(client, first.run_id, 1)
    assert len(first.interrupt.pendings) == 2
    a, b = second.interrupt.pendings
    assert "already started" in a.prompt
    client = serve(agent)
    decide(client, a, False)
    assert decide(client, b, True).status == "completed"
    assert sent == ["a", "b", "b"]


def test_a_call_that_a_sub_agent_started_needs_approval_too(serve):
    sent = []
    child = Agent("helper", StrictModel(mails("a")), tools=[mail_tool(sent, requires_confirmation=False)])
    helper = child.as_tool("Mails.", idempotent=True)
    client = serve(Agent("ops", StrictModel(calls(("helper", {"input": "go"}))), tools=[helper]))
    assert fork(client, run(client).run_id, 0).interrupt.pending.tool_name == "mail"
    assert sent == ["a"]


def test_an_idempotent_call_runs_again_unasked(serve):
    sent = []
    client = serve(ungated(sent, tool_options={"idempotent": True}))
    assert fork(client, run(client).run_id, 1).status == "completed"
    assert sent == ["a", "b"] * 2


def test_a_fork_inherits_no_approval_and_closes_no_request(serve):
    agent, sent = mailer("a", "b")
    client = serve(agent)
    a, b = run(client).interrupt.pendings
    decide(client, b, True)
    assert len(fork(client, a.run_id, 1).interrupt.pendings) == 2
    assert (client.get(a.run_id).interrupt.pendings, sent) == ([a], [])


def test_a_fork_sees_the_session_as_the_original_did_and_keeps_opaque_fields(serve):
    scope, signed = Scope(session="chat"), {"signature": "abc"}
    agent = Agent("ops", StrictModel(mails("a", opaque=signed)), tools=[mail_tool([])])
    client = serve(agent)
    client.sessions.append(Message("user", "earlier"), scope=scope)
    run_id = decide(client, pause(client, scope=scope), True).run_id
    heard = agent.llm.heard[-1]
    client.sessions.append(Message("user", "later"), scope=scope)
    fork(client, run_id, 2)
    assert agent.llm.heard[2:] == [heard]
    assert (heard[0].content, heard[2].opaque) == ("earlier", signed)


def test_a_fork_never_passes_a_mask_as_the_secret(secret_key, serve):
    used = []

    @tool(idempotent=True)
    def login(password: Secret):
        used.append(password)

    agent = Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])
    client = serve(agent)
    assert fork(client, run(client).run_id, 1).status == "completed"
    assert len(used) == 1
    assert "secret" in agent.llm.results[0].content


def test_a_bad_checkpoint_or_edit_is_refused_and_starts_nothing(serve):
    client = serve(ungated([]))
    run_id = run(client).run_id
    with pytest.raises(StateError, match="no checkpoint 999"):
        client.fork(run_id, 999)
    with pytest.raises(ValueError, match="followed by its result"):
        fork(client, run_id, 2, edit=lambda messages: messages[:-1])
    with pytest.raises(TypeError, match="list of messages"):
        fork(client, run_id, 2, edit=lambda messages: None)
    assert len(client.runs()) == 1
