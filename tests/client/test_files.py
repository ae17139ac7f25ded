"""Images and PDFs: from a caller or a tool to the model, and out of Redis again."""

import asyncio
import hashlib

import pytest
from msgspec import structs

from interlock import (
    Agent,
    CallableGuardrail,
    File,
    GuardrailResult,
    InterlockError,
    Message,
    Retention,
    Scope,
    Secret,
    StateError,
    ToolResponse,
    tool,
    verify_audit,
)
from interlock.broker.stores.bulk import staged_files
from interlock.channels.view.narration import rows_of
from interlock.models import FunctionLLM
from interlock.schemas.codec import Attached
from interlock.schemas.limits import MIB
from tests.support.files import JPEG, PDF, PNG
from tests.support.kit import calls, decide, records, run, stored
from tests.support.servers import raw_client
from tests.support.waiting import until

CHAT = Scope("acme", "ann", "chat")
NO_EVIL = CallableGuardrail(lambda text: GuardrailResult("evil" not in text, text=text.replace("ann", "[name]")))


def viewer(*tools, arguments=None, **options):
    """An agent that calls its first tool once in each run, and what its model was shown each time."""
    seen = []

    def answer(messages):
        seen.append(messages)
        return calls((tools[0].name, arguments or {})) if tools and messages[-1].role == "user" else "seen"

    return Agent("ops", FunctionLLM(answer), tools=tools, **options), seen


def returning(value, **options):
    return tool(name="draw", description="Draws.", **options)(lambda: value)


def shown(messages):
    return [File(file.data, file.media_type, file.name) for message in messages for file in message.files]


def digest(file):
    return hashlib.sha256(file.data).hexdigest()


def file_keys(deployment):
    with raw_client(deployment.url) as raw:
        keys = (key.decode() for key in raw.scan_iter(f"{deployment.namespace}:*"))
        return [key for key in keys if ":file" in key or ":bulk" in key]


def kept(deployment):
    """Which of the sample files each tenant has."""
    names = {digest(file): file.media_type.partition("/")[2] for file in (PNG, JPEG, PDF)}
    found = (key.partition(":file:")[2].split(":") for key in file_keys(deployment) if ":file:" in key)
    return sorted(f"{tenant} {names[each]}" for each, tenant in found)


@pytest.mark.also_in_memory("read_file")
def test_files_reach_the_model_across_a_pause_a_deploy_and_a_session_and_come_back(serve):
    large = File(PDF.data.ljust(2 * MIB), "application/pdf")
    agent, seen = viewer(returning(JPEG, requires_confirmation=True))
    paused = run(serve(agent), files=[PNG, large], scope=CHAT)
    client = serve(agent)
    assert decide(client, paused.interrupt.pending, True).final_output == "seen"
    assert [shown([message]) for message in seen[-1]] == [[PNG, large], [], [JPEG]]
    assert shown(client.sessions.load(scope=CHAT)) == [PNG, large, JPEG]
    later = run(client, scope=CHAT)
    assert shown(seen[-1]) == [PNG, large, JPEG]
    reference = client.history(later.run_id)[0].messages[0].files[0]
    assert (reference.data, reference.size) == (b"", len(PNG.data))
    assert client.file(later.run_id, reference) == structs.replace(reference, data=PNG.data)
    rows = [row.text for record in client.journal(paused.run_id) for row in rows_of(record) if row.label == "file"]
    assert rows[0] == '"chart 📈.png", image/png, 264 bytes' and len(rows) == 3


def test_an_agent_takes_files_in_each_way_of_running_it(serve):
    agent, seen = viewer()
    serve(agent)

    async def both():
        await agent.arun("", files=[PNG])
        return [event async for event in agent.astream("", files=[PNG])]

    assert agent.run("", files=[PNG]) and list(agent.stream("", files=[PNG])) and asyncio.run(both())
    assert list(map(shown, seen)) == [[PNG]] * 4


def test_types_work_as_people_write_them(serve):
    agent, seen = viewer()
    gif, webp = File(b"GIF89a..", "image/gif"), File(b"RIFF\n\0\0\0WEBPVP8 ", "image/webp")
    typed = [File(bytearray(JPEG.data), "image/jpg"), File(PNG.data, " IMAGE/PNG; charset=binary", PNG.name)]
    run(serve(agent), files=[*typed, gif, webp])
    assert shown(seen[0]) == [JPEG, PNG, gif, webp]


def test_a_bad_file_is_refused_with_its_cause_and_nothing_is_stored(serve_real):
    client = serve_real(viewer()[0])
    causes = {
        "file 2 has the media type 'image/svg\\+xml'": [PNG, File(b"<svg/>", "image/svg+xml")],
        "said to be image/png, but its bytes are image/jpeg": [File(JPEG.data, "image/png")],
        "not a PNG, JPEG": [File(b"<html>", "application/pdf")],
        "is empty": [File(b"", "image/png")],
        "must be bytes, not str": [File("chart.png", "image/png")],
        "list of File": ["chart.png"],
        "256 characters": [File(PNG.data, "image/png", "x" * 257)],
        "the limit is 10,485,760": [File(PNG.data + bytes(10 * MIB), "image/png")],
        "the limit is 20,971,520": [File(PNG.data + bytes(7 * MIB), "image/png")] * 3,
        "21 files": [PNG] * 21,
    }
    for cause, files in causes.items():
        with pytest.raises((InterlockError, TypeError), match=cause):
            client.submit("ops", "look", files=files)
        with pytest.raises((InterlockError, TypeError), match=cause):
            client.sessions.append(Message("user", files=files), scope=CHAT)
    with pytest.raises(ValueError, match="role is assistant"):
        client.sessions.append(Message("assistant", files=[PNG]), scope=CHAT)
    assert (client.runs(), file_keys(serve_real)) == ([], [])


def test_a_tenant_has_a_file_once_until_its_last_holder_is_erased(serve_real):
    client = serve_real(viewer(returning(PNG))[0])
    for scope in (CHAT, CHAT, Scope("acme", "bob"), Scope("zenith")):
        run(client, files=[PNG], scope=scope)
    signs = (r"\x89PNG", "iVBORw0KGg")  # long enough that no hash has them by chance
    holding = [key for key, value in stored(serve_real).items() if any(sign in repr(value) for sign in signs)]
    assert (len(holding), kept(serve_real)) == (2, ["acme png", "zenith png"])
    client.tenants.erase("acme", user="ann")
    assert kept(serve_real) == ["acme png", "zenith png"]
    client.tenants.erase("acme", user="bob")
    assert kept(serve_real) == ["zenith png"]
    client.tenants.erase("zenith")
    assert file_keys(serve_real) == []


@pytest.mark.parametrize("what", ["payloads", "runs"])
def test_retention_takes_a_runs_files_but_not_its_sessions(serve_real, what):
    agent, _ = viewer(returning(JPEG))
    client = serve_real(agent)
    run(client, files=[PDF], scope=Scope("alone"))
    run(client, files=[PNG], scope=CHAT)
    client = serve_real(agent, retention=Retention(**{what: 0.001}))
    until(lambda: not any(":files:run_" in key for key in file_keys(serve_real)))
    assert shown(client.sessions.load(scope=CHAT)) == [PNG, JPEG]
    assert kept(serve_real) == ["acme jpeg", "acme png"]
    serve_real(agent, retention=Retention(sessions=0.001))
    until(lambda: not file_keys(serve_real))


def test_a_session_keeps_a_file_as_long_as_a_message_has_it(serve):
    agent, seen = viewer()
    client, copy = serve(agent), Scope("zenith", session="copy")
    client.sessions.append_many([Message("user", "a", files=[PNG, PDF]), Message("user", files=[PNG])], scope=CHAT)
    client.sessions.append_many(client.sessions.load(scope=CHAT), scope=copy)
    client.sessions.prune(scope=CHAT, keep_last=1)
    assert kept(serve) == ["acme png", "zenith pdf", "zenith png"]
    run(client, scope=copy)
    assert shown(seen[0]) == [PNG, PDF, PNG]
    client.sessions.clear(scope=CHAT)
    client.sessions.clear(scope=copy)
    assert file_keys(serve) == []


def test_a_run_too_long_for_one_commit_leaves_its_files_in_its_session(serve_real):
    client = serve_real(viewer()[0])
    run(client, "x" * 3 * MIB, files=[PNG], scope=CHAT)
    later = run(client, scope=CHAT)
    assert client.file(later.run_id, digest(PNG)).data == PNG.data


def test_a_key_covers_files_and_a_refused_or_unsent_submission_leaves_none(serve_real):
    client = serve_real(viewer(returning("ok", requires_confirmation=True), on_busy="reject")[0])
    first = run(client, files=[PNG], scope=CHAT, idempotency_key="k").run_id
    keys = sorted(file_keys(serve_real))
    assert client.submit("ops", "go", files=[PNG], scope=CHAT, idempotency_key="k") == first
    for files in ([], [PDF], [structs.replace(PNG, name="other")]):
        with pytest.raises(StateError, match="idempotency key"):
            client.submit("ops", "go", files=files, scope=CHAT, idempotency_key="k")
    with pytest.raises(StateError, match="busy"):
        client.submit("ops", "go", files=[PDF], scope=CHAT)
    queued = client.submit("ops", "go", files=[PNG], scope=CHAT, idempotency_key="k")
    assert (queued, sorted(file_keys(serve_real))) == (first, keys)

    async def only_send_ahead():
        async with type(client.aio)(serve_real.url, namespace=serve_real.namespace) as sender:
            await staged_files(sender.connection.runner, 0, "run_0_unsent", {digest(PDF): Attached(PDF.data)})

    asyncio.run(only_send_ahead())
    with raw_client(serve_real.url) as raw:
        assert [0 < raw.ttl(key) <= 600 for key in file_keys(serve_real) if key not in keys] == [True]


def test_an_input_that_is_blocked_or_cancelled_unchecked_keeps_no_file(serve):
    agent, seen = viewer(input_guardrails=[NO_EVIL])
    refused = run(serve(agent), files=[PNG], scope=CHAT)
    assert refused.status == "blocked" and "allow_unchecked_files" in refused.error.message
    agent, seen = viewer(input_guardrails=[NO_EVIL], allow_unchecked_files=True)
    assert run(serve(agent), "evil", files=[PNG], scope=CHAT).status == "blocked"
    client = serve(viewer(interrupt_before=["guardrail"])[0])
    waiting, accepted = run(client, files=[PNG]), run(client, files=[PDF])
    client.cancel(waiting.run_id)
    assert (seen, kept(serve)) == ([], ["default pdf"])
    assert decide(client, accepted.interrupt.pending, True).final_output == "seen"
    assert kept(serve) == ["default pdf"]


def test_names_pass_the_guardrails_and_secrets_in_them_are_masked(serve_real, secret_key):
    @tool
    def draw(key: Secret):
        return [structs.replace(PNG, name=name) for name in ("evil.png", f"ann-{key}.png")]

    guards = {"input_guardrails": [NO_EVIL], "tool_result_guardrails": [NO_EVIL], "allow_unchecked_files": True}
    agent, seen = viewer(draw, arguments={"key": "hunter2-hunter2"}, **guards)
    run(serve_real(agent), files=[structs.replace(PDF, name=name) for name in ("evil.pdf", "ann.pdf")])
    assert [file.name for file in shown(seen[-1])] == [None, "[name].pdf", None, "[name]-[secret].png"]
    assert "evil" not in repr(stored(serve_real)) and "hunter2" not in repr(stored(serve_real))


@pytest.mark.parametrize(
    ("returned", "options", "text", "files"),
    [
        (ToolResponse("two", files=[PNG, PDF]), {}, "two", [PNG, PDF]),
        (["a chart", PNG, {"n": 1}], {}, 'a chart\n{"n":1}', [PNG]),
        ({"chart": PNG}, {}, "a File is inside another value", []),
        (File(b"text", "text/plain"), {}, "The tool ran, but its result cannot be kept", []),
        (ToolResponse("one", files=[PNG]), {"tool_result_guardrails": [NO_EVIL]}, "one\n[Its files are withheld", []),
        (["evil", PNG], {"tool_result_guardrails": [NO_EVIL], "allow_unchecked_files": True}, None, []),
    ],
)
def test_what_comes_of_a_tools_files(serve_real, returned, options, text, files):
    agent, seen = viewer(returning(returned), **options)
    result = run(serve_real(agent))
    assert text in seen[-1][-1].content if text else result.status == "blocked"
    assert (shown(seen[-1]), len(kept(serve_real))) == (files, len(files))


def test_a_digest_alone_gives_nobody_a_file(serve_real):
    reference = File(b"", "image/png", None, digest(PNG), len(PNG.data))
    agent, seen = viewer(returning(reference))
    client = serve_real(agent)
    run(client, files=[PNG], scope=CHAT)
    bob = Scope("acme", "bob", "chat")
    own = run(client, files=[structs.replace(PDF, digest=digest(PNG))], scope=bob).run_id
    assert shown(seen[-1]) == [PDF]
    for attempt in (
        lambda: client.submit("ops", "go", files=[reference], scope=bob),
        lambda: client.sessions.append(Message("user", files=[reference]), scope=bob),
        lambda: client.fork(own, client.history(own)[0], edit=[Message("user", files=[reference])]),
        lambda: client.file(own, reference),
    ):
        with pytest.raises(InterlockError, match=r"is empty|has no file"):
            attempt()


def test_a_fork_holds_its_files_and_new_ones_meet_the_guardrails_rule(serve_real):
    agent, seen = viewer()
    client = serve_real(agent)
    client.sessions.append(Message("user", files=[PNG]), scope=CHAT)
    original = run(client, scope=CHAT).run_id
    start = client.history(original)[0]

    def fork(file):
        edited = [*start.messages, Message("user", files=[file])]
        return client.wait(client.fork(original, start, edit=edited), timeout=30)

    forked = fork(PDF)
    assert shown(seen[-1]) == [PNG, PDF]
    client = serve_real(viewer(input_guardrails=[NO_EVIL])[0])
    assert fork(JPEG).status == "blocked"
    client.sessions.clear(scope=CHAT)
    assert (client.file(forked.run_id, digest(PNG)).data, kept(serve_real)) == (PNG.data, ["acme pdf", "acme png"])


def test_the_chain_covers_a_files_digest_and_changed_bytes_reach_nobody(serve_real):
    agent, seen = viewer()
    client = serve_real(agent)
    run_id = run(client, files=[PNG], scope=CHAT).run_id
    assert records(client, run_id, "input")[0].payload["files"][0]["digest"] == digest(PNG)
    lines = client.audit(run_id)
    assert verify_audit(lines) == []
    lines[1]["payload"]["files"][0]["digest"] = digest(PDF)
    assert "edited" in verify_audit(lines)[0]
    with raw_client(serve_real.url) as raw:
        raw.hset(next(key for key in file_keys(serve_real) if ":file:" in key), "0", PNG.data + b"!")
    assert run(serve_real(agent), scope=CHAT).final_output == "seen"
    assert shown(seen[-1]) == [] and "no longer stored" in seen[-1][0].content


def test_a_model_gets_the_latest_files_that_fit_in_one_call(serve_real):
    agent, seen = viewer()
    client, large = serve_real(agent), File(PNG.data.ljust(8 * MIB), "image/png")
    client.sessions.append_many([Message("user", files=[large])] * 3, scope=CHAT)
    run(client, files=[PDF], scope=CHAT)
    assert [len(message.files) for message in seen[0]] == [0, 1, 1, 1] and "left out" in seen[0][0].content
