"""What is written and read grows no faster than the job. Bytes and calls are counted, and nothing is timed."""

import threading
import tracemalloc

import pytest

from interlock import Agent, Answer, Approve, CallableGuardrail, Context, Message, Retention, Scope, tool, verify_audit
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.models.formats.chat_stream import CompletionAssembly
from interlock.schemas.checkpoints import checkpoints
from interlock.schemas.journal import Kind, Record
from interlock.schemas.transcript import Transcript
from tests.support.kit import PATIENCE, StrictModel, calls, dead_letters, decide, ended, mailer, pause, run, stored
from tests.support.waiting import until


@pytest.fixture
def commits(monkeypatch):
    """The size of each commit that is sent."""
    sizes, evaluate = [], ScriptRunner._evaluate

    def counting(runner, script, partition, batch):
        sizes.extend(sum(map(len, arguments)) for arguments, _ in batch if script == "commit")
        return evaluate(runner, script, partition, batch)

    monkeypatch.setattr(ScriptRunner, "_evaluate", counting)
    return sizes


@pytest.mark.parametrize(("gated", "size"), [(False, 1), (False, 5000), (True, 5000)])
def test_ten_times_the_calls_write_about_ten_times_the_bytes(serve_real, commits, gated, size):
    bodies, written = [], []

    @tool(requires_confirmation=gated)
    def write(body: str):
        bodies.append(body)

    for count in (6, 60):
        made = [f"{n} {'é' * size}" for n in range(count)]
        model = StrictModel(calls(*(("write", {"body": body}) for body in made)))
        client = serve_real(Agent("ops", model, tools=[write]))
        result = run(client)
        for request in reversed(result.interrupt.pendings) if gated else ():
            client.decide(request.id, True, by="alice")
        assert (ended(client, result.run_id).status, bodies) == ("completed", made)
        written.append(sum(commits))
        bodies.clear(), commits.clear()
    assert written[1] < 14 * written[0]
    assert not [key for key in stored(serve_real) if key.endswith(":parts")]


def test_the_results_of_steps_are_written_once(serve_real, commits):
    @tool(interactive=True)
    async def batch(ctx: Context, steps: int):
        done = [await ctx.step(f"step {n}", lambda n=n: f"{n:05}" * 1000) for n in range(steps)]
        await ctx.input("Go on?")
        return done == [f"{n:05}" * 1000 for n in range(steps)]

    written = []
    for steps in (5, 50):
        model = StrictModel(calls(("batch", {"steps": steps})))
        agent = Agent("ops", model, tools=[batch], tool_result_guardrails=[CallableGuardrail(lambda _: True)])
        request = pause(serve_real(agent))
        written.append(sum(commits))
        client = serve_real(agent)  # a worker that has none of it in memory
        client.decide(request.id, Answer("yes"), by="alice")
        assert (ended(client, request.run_id).status, model.results[0].content) == ("completed", "true")
        commits.clear()
    assert written[1] < 14 * written[0]


def test_an_edit_of_a_large_call_counts_even_between_values_that_python_calls_equal(serve):
    got = []

    @tool(requires_confirmation=True)
    def configure(value: int | bool, padding: str):
        got.append(value)

    padding = "x" * 5000
    made = [("configure", {"value": 1, "padding": padding})] * 2
    agent = Agent("ops", StrictModel(calls(*made)), tools=[configure])
    client = serve(agent)
    first, second = run(client).interrupt.pendings
    decide(client, second, Approve({"value": True, "padding": padding}))
    assert decide(serve(agent), first, True).status == "completed"
    assert list(map(repr, got)) == ["1", "True"]


def test_a_conversation_too_large_for_one_commit_reaches_its_session_whole(serve_real, commits):
    @tool
    def dump(letter: str):
        return letter * 1_000_000

    model = StrictModel(calls(*(("dump", {"letter": letter}) for letter in "abcd")), "🙂")
    client, chat = serve_real(Agent("ops", model, tools=[dump])), Scope(session="long")
    assert run(client, scope=chat).final_output == "🙂"
    kept = [(message.content[:2], len(message.content)) for message in client.sessions.load(scope=chat)]
    assert kept == [("go", 2), ("", 0), *((letter * 2, 1_000_000) for letter in "abcd"), ("🙂", 1)]
    assert max(commits) < 1_100_000


@pytest.mark.also_in_memory("stage_piece", "read_part")
def test_large_values_go_ahead_of_their_commit_and_leave_with_their_run(serve, commits):
    got, body = [], "é" * 400_000

    @tool(requires_confirmation=True)
    def write(body: str):
        got.append(body)

    model = StrictModel(calls(*[("write", {"body": body})] * 3), body * 3)
    agent = Agent("ops", model, tools=[write], output_guardrails=[CallableGuardrail(lambda _: True)])
    result = run(serve(agent), body * 4)
    client = serve(agent)  # a worker that has none of it in memory
    for request in client.pending():
        assert request.arguments == {"body": body}
        decide(client, request, True)
    assert (client.get(result.run_id).final_output, got, model.heard[-1][0].content) == (body * 3, [body] * 3, body * 4)
    assert verify_audit(client.audit(result.run_id)) == []
    assert max(commits) < 1_100_000
    serve(agent, retention=Retention(payloads=0.001))
    until(lambda: client.get(result.run_id).final_output is None)
    assert verify_audit(client.audit(result.run_id)) == []
    if not serve.url.startswith("memory"):
        assert not [key for key in stored(serve) if ":bulk" in key or ":parts" in key]


def test_a_large_input_that_is_blocked_or_erased_is_kept_nowhere(serve_real):
    client = serve_real(Agent("ops", StrictModel(), input_guardrails=[CallableGuardrail(lambda _: False)]))
    assert run(client, "x" * 2_000_000).status == "blocked"
    assert not [key for key in stored(serve_real) if ":bulk" in key]
    serve_real.stop()
    assert len({client.submit("ops", "x" * 2_000_000, idempotency_key="once") for _ in range(2)}) == 1
    assert [key for key in stored(serve_real) if ":bulk" in key]
    client.tenants.erase("default")
    assert not [key for key in stored(serve_real) if ":bulk" in key]


@pytest.mark.parametrize("first_leaves", [False, True])
def test_waiters_on_one_key_take_it_in_turn_without_a_stampede(serve_real, commits, first_leaves):
    free, order = threading.Event(), []

    @tool(exclusive=lambda _: "database")
    def migrate(ctx: Context):
        order.append(ctx.run_id)
        free.wait(PATIENCE)

    client = serve_real(Agent("ops", StrictModel(calls(("migrate", {}))), tools=[migrate]))
    runs = []
    for n in range(30):
        runs.append(client.submit("ops", "go"))
        until(lambda n=n: order and sum(len(v) for k, v in stored(serve_real).items() if ":waiters:" in k) == n)
    if first_leaves:
        client.cancel(runs.pop(1))
        assert client.tenants.usage().queued == len(runs) - 1
    commits.clear()
    free.set()
    assert {ended(client, run_id).status for run_id in runs} == {"completed"}
    assert order == runs
    assert len(commits) < 4 * len(runs)


@pytest.mark.also_in_memory("tick")
def test_a_waiter_that_is_denied_at_its_turn_holds_up_nobody(serve):
    free, started = threading.Event(), []

    def key(arguments):
        if arguments["doomed"] and free.is_set():
            raise LookupError
        return "database"

    @tool(exclusive=key)
    def migrate(doomed: bool):
        started.append(doomed)
        free.wait(PATIENCE)

    agents = [
        Agent(str(flag), StrictModel(calls(("migrate", {"doomed": flag}))), tools=[migrate]) for flag in (False, True)
    ]
    client, runs = serve(*agents), []
    for n, name in enumerate(["False", "True", "False"]):
        runs.append(client.submit(name, "go"))
        until(
            lambda n=n: started and client.get(runs[-1]).usage.llm_calls and client.tenants.usage("default").queued == n
        )
    free.set()
    assert ([ended(client, run_id).status for run_id in runs], started) == (["completed"] * 3, [False, False])


def test_records_that_do_not_follow_the_journal_are_refused_and_nothing_is_written(serve_real, redis_server):
    agent, sent = mailer("a")
    client = serve_real(agent)
    request = pause(client)
    [journal] = [key for key in stored(serve_real) if key.endswith(":journal")]
    redis_server.redis.xdel(journal, f"{len(client.journal(request.run_id))}-0")
    before = client.journal(request.run_id), client.get(request.run_id)
    assert client.decide(request.id, True, by="alice", timeout=0).outcome == "queued"
    [letter] = until(lambda: dead_letters(serve_real))
    assert "the journal does not end where" in letter
    assert ((client.journal(request.run_id), client.get(request.run_id)), sent) == (before, [])


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_checkpoints_share_their_messages():
    def history(length):
        replies = (Record(n + 1, Kind.MODEL_REPLY, 0, payload={"text": str(n)}) for n in range(length))
        return list(checkpoints([Message("user", "earlier")], replies))

    assert peak_of(lambda: history(2000)) < 14 * peak_of(lambda: history(200))
    assert [[each.content for each in point.messages] for point in history(2)] == [
        ["earlier", "0"],
        ["earlier", "0", "1"],
    ]


def test_a_transcript_counts_arguments_and_reasoning():
    transcript, made = Transcript(), [{"id": "c", "name": "write", "arguments": {"body": "x" * 100_000}}]
    payload = {"text": "", "tool_calls": made}
    transcript.add(Record(1, Kind.MODEL_REPLY, 0, payload=payload, opaque={"reasoning": "y" * 200_000}))
    assert 300_000 < transcript.size < 310_000


def test_a_streamed_piece_does_not_copy_those_before_it():
    def chunk(text):
        call = {"index": 0, "function": {"name": "write", "arguments": text}}
        details = [{"type": "reasoning.text", "text": text}]
        return {"choices": [{"delta": {"reasoning": text, "reasoning_details": details, "tool_calls": [call]}}]}

    assembly, long = CompletionAssembly(), '{"body": "' + "x" * 1_000_000
    assembly.add(chunk(long))
    assembly.add(chunk("y"))
    assert peak_of(lambda: assembly.add(chunk("z"))) < 100_000
    message = assembly.body()["choices"][0]["message"]
    arguments = message["tool_calls"][0]["function"]["arguments"]
    assert message["reasoning"] == message["reasoning_details"][0]["text"] == arguments == f"{long}yz"
