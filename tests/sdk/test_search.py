import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from interlock import (
    Agent,
    ConfigurationError,
    ConversationSearch,
    ConversationSearchTool,
    HybridRetriever,
    Message,
    Retention,
    Scope,
)
from interlock.broker.transport.loop_thread import client_loop
from interlock.testing import ScriptedLLM
from tests.support.waiting import until

ANN = Scope("acme", "ann", "monday")
SAID = [
    "My card was charged twice last week",
    "Ticket INC-48213 covers the broken export",
    "Ticket INC-48214 covers the slow dashboard",
    "Shall we have lunch at noon?",
    "The puppy chewed through my laptop cable",
]


class Words:
    """A retriever of a user's own, which a test can break or hold up."""

    name = "words"

    def __init__(self):
        self.asked, self.broken, self.gate = [], False, threading.Event()
        self.gate.set()

    def encode(self, texts):
        broken = self.broken
        self.asked += texts
        assert self.gate.wait(30)
        if broken:
            raise OSError("no model")
        return [text.lower().encode() for text in texts]

    def score(self, query, texts, encodings):
        return [each.split().count(query.encode()) for each in encodings]


def talker():
    return Agent("ops", ScriptedLLM(["noted"]))


def say(client, scope, *texts):
    client.sessions.append_many([Message("user", text) for text in texts], scope=scope)


def texts(hits):
    return [hit.message.content for hit in hits]


def redis(client, command, name):
    """Runs a command on a key of Ann's partition."""

    async def call():
        connection = client.aio.connection
        prefix = connection.runner.prefix(await connection.directory.home(ANN.tenant))
        return await connection.runner.topology.execute(command, prefix + name)

    return client_loop().run(call())


def indexed(client):
    return redis(client, "HLEN", f"session:{ANN.key()}:index")


def queued(client):
    return redis(client, "XLEN", "stream:index:*")


@pytest.fixture
def words():
    return Words()


def test_the_real_model_finds_paraphrases_and_rare_identifiers(serve_real):
    search = ConversationSearch()
    long = "The meeting notes list many routine items. " * 28 + "My flight to Lisbon was cancelled. " * 16
    say(serve_real(talker(), search=search), ANN, *SAID, long)
    for query, wanted in [("duplicate payment", SAID[0]), ("dog damaged computer", SAID[4]), ("airline trouble", long)]:
        assert not set(query.split()) & set(wanted.lower().split())
        assert texts(search.search(query, 1, scope=ANN)) == [wanted]
    assert texts(search.search(" inc-48213\r\n", 1, scope=ANN)) == [SAID[1]]
    assert texts(asyncio.run(search.asearch("48214", 1, scope=ANN))) == [SAID[2]]
    assert search.search("photosynthesis", scope=ANN) == []


def test_a_model_loads_from_a_folder(tmp_path):
    with pytest.raises(ConfigurationError, match=r"has no tokenizer\.json"):
        HybridRetriever(tmp_path).encode(["hello"])
    (tmp_path / "onnx").mkdir()
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / name).symlink_to(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)))
    retriever, said = HybridRetriever(str(tmp_path)), [*SAID, "?", "語" * 2000]
    scores = retriever.score("duplicate payment", said, retriever.encode(said))
    assert scores.index(max(scores)) == 0


def test_a_run_is_indexed_once_for_every_worker(serve, words):
    client = serve(talker(), search=ConversationSearch(words))
    client.wait(client.submit("ops", "billing is stuck", scope=ANN))
    until(lambda: indexed(client) == 2 and not queued(client))
    other = ConversationSearch(Words())
    serve(talker(), search=other)
    [hit] = other.search("billing", scope=ANN)
    assert (hit.message, hit.scope, other.retriever.asked) == (Message("user", "billing is stuck"), ANN, [])


def test_without_search_nothing_is_queued_and_a_later_search_catches_up(serve, words):
    client = serve(talker())
    say(client, ANN, *["filler"] * 70, "billing")
    assert (queued(client), indexed(client)) == (0, 0)
    search = ConversationSearch(words)
    serve(talker(), search=search)
    assert texts(search.search("billing", scope=ANN)) == ["billing"]
    assert indexed(client) == 71
    words.name, words.asked = "newer words", []
    search.search("billing", scope=ANN)
    assert len(words.asked) == 71


def test_failed_indexing_is_retried_and_the_run_is_unaffected(serve_real, words):
    words.broken = True
    client = serve_real(talker(), search=ConversationSearch(words))
    assert client.wait(client.submit("ops", "billing", scope=ANN)).status == "completed"
    until(lambda: words.asked)
    assert indexed(client) == 0
    words.broken = False
    until(lambda: indexed(client) == 2)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("how", ["prune", "clear", "erase"])
def test_removed_messages_leave_the_index_even_if_indexing_is_late(serve_real, words, how, late):
    search = ConversationSearch(words)
    client = serve_real(talker(), search=search, worker={"stages": ["tool"]})
    if late:
        words.gate.clear()
    say(client, ANN, "old secret", "new")
    until(lambda: words.asked if late else indexed(client) == 2)
    if how == "erase":
        client.tenants.erase("acme", user="ann")
    else:
        client.sessions.prune(scope=ANN, keep_last=1) if how == "prune" else client.sessions.clear(scope=ANN)
    words.gate.set()
    until(lambda: not queued(client))
    assert indexed(client) == (how == "prune")
    assert search.search("secret", scope=ANN) == []


def test_retention_removes_the_index(serve_real, words):
    client = serve_real(talker(), search=ConversationSearch(words))
    say(client, ANN, "secret")
    until(lambda: indexed(client) == 1)
    serve_real(talker(), retention=Retention(sessions=0.001))
    until(lambda: not client.sessions.load(scope=ANN))
    assert indexed(client) == 0


SCOPES = {
    "ann 1": ANN,
    "ann 2": Scope("acme", "ann", "tuesday"),
    "bob": Scope("acme", "bob", "monday"),
    "guest 1": Scope("acme", session="monday"),
    "guest 2": Scope("acme", session="tuesday"),
    "rival": Scope("rival", "ann", "monday"),
}


@pytest.mark.also_in_memory("append_session", "read_hash", "read_session", "want_indexing", "write_index")
def test_a_search_stays_in_its_scope(serve, words):
    search = ConversationSearch(words)
    client = serve(talker(), search=search)
    for name, scope in SCOPES.items():
        say(client, scope, f"pin {name}")

    def found(scope, **options):
        return {text.removeprefix("pin ") for text in texts(search.search("pin", 10, scope=scope, **options))}

    assert [found(scope) for scope in SCOPES.values()] == [{name} for name in SCOPES]
    assert found(Scope("acme", "ann")) == {"ann 1", "ann 2"}
    assert found(Scope("acme"), all_scopes=True) == SCOPES.keys() - {"rival"}
    assert found(Scope("nobody", "ann")) == set()
    with pytest.raises(ValueError, match="must name a user or a session"):
        found(Scope("acme"))


@pytest.mark.parametrize(
    ("scope", "extra", "wanted"),
    [
        (Scope("acme", "ann", "friday"), {}, {"pin ann 1", "pin ann 2"}),
        (SCOPES["guest 1"], {}, {"pin guest 1"}),
        (Scope("acme"), {}, set()),
        (ANN, {"scope": {"user": "bob"}, "all_scopes": True}, set()),
    ],
)
def test_the_tool_reads_only_the_sessions_of_the_runs_user(serve_real, words, scope, extra, wanted):
    search = ConversationSearch(words)
    model = ScriptedLLM([ScriptedLLM.tool_call("search_conversations", {"query": "pin", "top_k": 99} | extra), "done"])
    client = serve_real(Agent("ops", model, tools=[ConversationSearchTool(search)]), search=search)
    for name, each in SCOPES.items():
        say(client, each, f"pin {name}")
    result = client.wait(client.submit("ops", "look", scope=scope))
    [reply] = [message for message in client.history(result.run_id)[-1].messages if message.role == "tool"]
    assert reply.is_error == bool(extra)
    assert {hit["text"] for hit in json.loads(reply.content)} == wanted if wanted else "pin " not in reply.content


def test_mistakes_name_their_cause(words, monkeypatch):
    search = ConversationSearch(words)
    with pytest.raises(ConfigurationError, match=r"App\(agents, search="):
        search.search("pin", scope=ANN)
    with pytest.raises(ValueError, match="blank"):
        search.search(" ", scope=ANN)
    with pytest.raises(ValueError, match="top_k"):
        search.search("pin", 0, scope=ANN)
    with pytest.raises(TypeError, match="encode and score"):
        ConversationSearch("a model's name")
    monkeypatch.setitem(sys.modules, "bm25s", None)
    with pytest.raises(ConfigurationError, match=r"\[search\]"):
        ConversationSearch()
