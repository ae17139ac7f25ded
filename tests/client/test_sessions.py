import time

import pytest

from interlock import (
    Agent,
    ApprovalPolicy,
    CallableGuardrail,
    Message,
    RunPolicy,
    Scope,
    StateError,
    ToolCall,
)
from tests.support.kit import StrictModel, check_transcript, decide, ended, mail_tool, mailer, mails, pause, run

CHAT = Scope(user="ann", session="chat")
TURN = [
    Message("user", "mail them"),
    Message("assistant", "", (ToolCall("c0", "mail", {"to": "a"}), ToolCall("c1", "mail", {"to": "b"}))),
    Message("tool", "sent", tool_call_id="c0"),
    Message("tool", "sent", tool_call_id="c1"),
    Message("assistant", "mailed"),
]


def texts(messages):
    return [message.content for message in messages]


def test_runs_share_history_only_in_the_same_scope_with_a_session(serve):
    agent = Agent("ops", StrictModel("hello"))
    others = [Scope(user="ann"), Scope(user="bob", session="chat"), Scope("acme", "ann", "chat")]
    client = serve(agent)
    for scope in [CHAT, Scope(user="ann"), *others]:
        run(client, "first", scope=scope)
        assert texts(agent.llm.heard[-1]) == ["first"]
    run(serve(agent), "second", scope=CHAT)
    assert texts(agent.llm.heard[-1]) == ["first", "hello", "second"]


def test_a_shared_session_is_one_history_that_counts_as_each_of_its_users(serve):
    agent = Agent("ops", StrictModel("hello"))
    client = serve(agent)
    ann, bob = (Scope(user=user, session="chat", shared=True) for user in ("ann", "bob"))
    for text, scope in (("private", CHAT), ("first", ann), ("second", bob)):
        run(client, text, scope=scope)
    assert texts(agent.llm.heard[-1]) == ["first", "hello", "second"]
    assert client.sessions.list_scopes(scope=Scope(user="bob")) == [bob]
    assert client.sessions.clear(scope=Scope(user="bob"), all_scopes=True) == 4
    assert client.sessions.list_scopes() == [CHAT]


def test_the_store_matches_scopes_exactly_unless_asked_and_stays_in_the_tenant(serve):
    sessions = serve(Agent("ops", StrictModel())).sessions
    scopes = [CHAT, Scope(user="ann", session="other"), Scope(user="bob", session="chat"), Scope("acme", "ann", "chat")]
    for number, scope in enumerate(scopes):
        sessions.append(Message("user", str(number)), scope=scope)
    ann = Scope(user="ann")
    assert (texts(sessions.load(scope=CHAT)), sessions.load(scope=ann)) == (["0"], [])
    assert texts(sessions.load(scope=ann, all_scopes=True)) == ["0", "1"]
    assert sessions.list_scopes(along="user") == [ann, Scope(user="bob")]
    assert sessions.clear(scope=ann) == 0
    assert sessions.clear(scope=ann, all_scopes=True) == 2
    assert sessions.list_scopes() == [scopes[2]]
    assert texts(sessions.load(scope=scopes[3])) == ["3"]


def test_prune_removes_by_age(serve):
    sessions = serve(Agent("ops", StrictModel())).sessions
    sessions.append_many(TURN, scope=CHAT)
    assert sessions.prune(scope=CHAT, before=time.time() - 60) == 0
    assert sessions.prune(scope=CHAT, before=time.time() + 60) == len(TURN)


def test_bad_input_to_the_store_is_refused_and_changes_nothing(serve):
    sessions = serve(Agent("ops", StrictModel())).sessions
    sessions.append(TURN[0], scope=CHAT)
    with pytest.raises(ValueError, match="not a usable Message"):
        sessions.append_many([TURN[0], "text"], scope=CHAT)
    with pytest.raises(ValueError, match="name a session"):
        sessions.append(TURN[0], scope=Scope())
    for options in ({}, {"keep_last": -1}, {"keep_last": True}, {"before": "2030-01-01"}, {"before": True}):
        with pytest.raises(ValueError, match=r"keep_last|before"):
            sessions.prune(scope=CHAT, **options)
    assert sessions.load(scope=CHAT) == TURN[:1]


@pytest.mark.also_in_memory("open_session", "read_session", "trim_session")
def test_every_window_and_every_prune_leaves_a_conversation_that_the_model_accepts(serve):
    sizes, model = range(12), StrictModel()
    client = serve(Agent("ops", model), *(Agent(f"window{n}", model, history_window=n) for n in sizes))
    for n in sizes:
        windowed, pruned = Scope(session=f"windowed{n}"), Scope(session=f"pruned{n}")
        for scope in (windowed, pruned):
            client.sessions.append_many(TURN * 2, scope=scope)
        client.sessions.prune(scope=pruned, keep_last=n)
        kept = client.sessions.load(scope=pruned)
        check_transcript(kept)
        assert n - 2 <= len(kept) <= n
        for agent, scope in ((f"window{n}", windowed), ("ops", pruned)):
            assert ended(client, client.submit(agent, "next", scope=scope)).status == "completed"
            assert model.heard[-1] == [*TURN * (n // len(TURN)), Message("user", "next")]


def test_history_that_a_program_left_broken_is_mended_for_the_model(serve):
    client = serve(Agent("ops", StrictModel()))
    client.sessions.append_many([TURN[2], *TURN[:3], TURN[0], TURN[3]], scope=CHAT)
    assert run(client, scope=CHAT).status == "completed"


@pytest.mark.parametrize(
    ("how", "options", "status"),
    [
        ("reject", {}, "completed"),
        ("cancel", {}, "cancelled"),
        ("expire", {"approval": ApprovalPolicy(timeout=0.1)}, "failed"),
        ("limit", {"run_policy": RunPolicy(max_tool_calls=0)}, "stopped"),
        ("reject", {"output_guardrails": [CallableGuardrail(lambda text: text != "withheld")]}, "blocked"),
    ],
)
def test_every_exit_leaves_a_session_that_the_model_accepts(serve, how, options, status):
    agent = Agent("ops", StrictModel(mails("a", "b"), "withheld"), tools=[mail_tool([])], **options)
    client = serve(agent)
    if how in ("reject", "cancel"):
        result = run(client, scope=CHAT)
        client, run_id = serve(agent), result.run_id
        if how == "cancel":
            client.cancel(run_id)
        for request in result.interrupt.pendings:
            client.decide(request.id, False, by="alice")
    else:
        run_id = client.submit("ops", "go", scope=CHAT)
    assert ended(client, run_id).status == status
    check_transcript(client.sessions.load(scope=CHAT))
    following = Agent("ops", StrictModel())
    assert run(serve(following), scope=CHAT).status == "completed"
    assert len(following.llm.results) == 2
    assert ("withheld" in texts(following.llm.heard[-1])) == (status == "completed")


def test_a_run_that_kills_its_workers_leaves_a_session_that_the_model_accepts(serve, monkeypatch):
    client = serve(mailer("a", "b")[0])
    result = run(client, scope=CHAT)
    with monkeypatch.context() as patch:
        patch.setattr("interlock.actors.worker.dispatcher.MAX_DELIVERIES", 0)
        client.decide(result.interrupt.pendings[0].id, True, by="alice", timeout=0)
        assert ended(client, result.run_id).error.code == "worker_crashed"
    following = Agent("ops", StrictModel())
    assert run(serve(following), scope=CHAT).status == "completed"
    assert len(following.llm.results) == 2


def test_reject_refuses_a_message_to_a_paused_session(serve):
    agent, sent = mailer("a", on_busy="reject")
    request = pause(serve(agent), scope=CHAT)
    client = serve(agent)
    with pytest.raises(StateError, match=request.run_id):
        client.submit("ops", "yes please", scope=CHAT)
    assert (client.pending(), sent) == ([request], [])
    decide(client, request, True)
    assert run(client, scope=CHAT).status == "completed"


def test_enqueue_runs_messages_afterwards_in_order_and_skips_a_cancelled_one(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    request = pause(client, scope=CHAT)
    queued = [client.submit("ops", text, scope=CHAT) for text in ("yes please", "never mind", "thanks")]
    client = serve(agent)
    client.cancel(queued[1])
    assert (client.get(queued[0]).status, client.pending(), sent) == ("queued", [request], [])
    decide(client, request, True)
    ended(client, queued[2])
    assert texts(client.sessions.load(scope=CHAT)) == [
        "go",
        "",
        "sent to a",
        "done",
        "yes please",
        "done",
        "thanks",
        "done",
    ]


def test_interrupt_closes_the_request_and_its_call_first(serve):
    agent, sent = mailer("a", on_busy="interrupt")
    request = pause(serve(agent), scope=CHAT)
    client = serve(agent)
    assert run(client, "yes please", scope=CHAT).status == "completed"
    assert (client.get(request.run_id).status, client.pending(), sent) == ("cancelled", [], [])
    assert "before this call ran" in agent.llm.results[0].content
