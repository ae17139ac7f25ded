"""Searching, filtering and counting requests, against what the requests themselves and the workers say."""

import asyncio
import enum
import json
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from interlock import (
    Agent,
    AllOf,
    ApprovalPolicy,
    Approve,
    AsyncClient,
    CallableGuardrail,
    Client,
    Context,
    Person,
    Retention,
    Scope,
    Secret,
    tool,
)
from interlock.agents.people import People
from interlock.broker.stores import listings
from interlock.client import finding
from interlock.client.finding import Finder, Query
from interlock.schemas.address import Address
from interlock.schemas.decisions import Voter
from interlock.schemas.requests import RequestKind, Settled
from tests.apps.inbox import Obedient
from tests.formats.dump import load
from tests.support.kit import PATIENCE, StrictModel, calls, ended
from tests.support.servers import raw_client
from tests.support.waiting import until

POLICIES = {
    "operators": ApprovalPolicy(),
    "anyone": ApprovalPolicy(["*"]),
    "hers": ApprovalPolicy(["Alice"]),
    "his": ApprovalPolicy(["bob"]),
    "twice": ApprovalPolicy(["alice", "group:sre", "group:dba"]),
    "own": ApprovalPolicy(["alice", "group:dba"], allow_self=True),
    "pair": ApprovalPolicy(["alice", "bob", "carol"], quorum=2),
    "group pair": ApprovalPolicy(["group:sre"], quorum=2),
    "by slack id": ApprovalPolicy(["slack:U1"]),
    "both spellings": ApprovalPolicy(["slack:U1", "alice"]),
    "both": AllOf(ApprovalPolicy(["bob"], allow_self=True), ApprovalPolicy(["group:sre"])),
    "late": ApprovalPolicy(["bob"], escalate_after=0.01, escalate_to=["group:dba"]),
}
PEOPLE = {
    "alice": Person("U1", groups=["sre", "dba"], tenants=["acme"]),
    "bob": Person("U2", groups=["sre"], tenants=["acme"]),
    "eve": Person("U3", groups=["sre"], tenants=["other"]),
}


class Speed(enum.Enum):
    FAST = "express"


class Parcel(BaseModel):
    speed: Speed
    price: Decimal
    weight: float


@tool(requires_confirmation=True, approval=lambda arguments: POLICIES[arguments["policy"]])
def refund(order: str, note: str = "", policy: str = "operators"):
    return "refunded"


@tool(requires_confirmation=True)
def ship(parcel: Parcel):
    return "shipped"


@tool(interactive=True)
async def wonder(ctx: Context):
    return await ctx.input("Which warehouse?")


def shop(name="ops"):
    return Agent(name, Obedient(), tools=[refund, ship, wonder])


def opened(client, name="refund", /, *, user="carol", agent="ops", tenant="acme", **arguments):
    run_id = client.submit(agent, json.dumps([name, arguments]), scope=Scope(tenant, user))
    return client.wait(run_id, timeout=PATIENCE).interrupt.pending.id


def pages(place, *, size=50, only=None, tenant="acme", **query):
    async def read():
        async with AsyncClient(place.url, namespace=place.namespace) as lender:
            finder = await Finder.of(lender.confined_to(tenant, only=only).connection, Query(**query))
            found = [await finder.page(None, size)]
            while found[-1].after:
                found.append(await finder.page(found[-1].after, size))
            return found

    return asyncio.run(read())


def find(place, **query):
    """The ids on all pages, which are so short that the count cannot come from the first."""
    found = pages(place, size=1, **query)
    names = [state.action.id for page in found for state in page.states]
    assert all(page.total == len(names) if page.is_exact else page.total <= len(names) for page in found)
    assert found[0].is_exact or query.get("search") or query.get("requester")
    return names


def index_of(serve):
    with raw_client(serve.url) as raw:
        return [each for key in raw.scan_iter(f"{serve.namespace}:*request-index") for each in raw.zrange(key, 0, -1)]


@pytest.mark.also_in_memory("list_groups", "walk_groups")
def test_a_request_is_found_by_what_a_person_knows_of_it(serve):
    client = serve(shop(), shop("returns"))
    first = opened(client, order="ORD-10442", note="Zoë's café ❤️")
    second = opened(client, order="ORD-10443", note="配送が遅れた", user="Dan Smith", agent="returns")
    parcel = opened(client, "ship", parcel={"speed": "express", "price": "19.90", "weight": 2})
    question = opened(client, "wonder", user="dan@example.com")
    opened(client, order="ORD-10442", tenant="other")

    for search, expected in {
        " ord-10442 ": [first],
        "#10443": [second],
        "ORD": [first, second],
        "ZOE cafe": [first],
        "遅れ": [second],
        "Express 19.90": [parcel],
        "warehouse": [question],
        "refund": [first, second],
        "returns ord": [second],
        "dan  SMITH": [second],
        "Dan@example.com warehouse": [question],
        "carol ord": [first],
        "10442 10443": [],
        "order": [],
        "?!": [],
    }.items():
        assert find(serve, search=search) == expected, search
    assert find(serve, newest_first=True) == [question, parcel, second, first]
    assert find(serve, requester="CAROL", tool="ship") == [parcel]
    assert find(serve, kind=RequestKind.QUESTION) == [question]
    assert find(serve, search="ord", only=["returns"]) == find(serve, agent="returns") == [second]
    when = client.request(parcel).action.opened_at
    assert find(serve, start=when) == [parcel, question]
    assert find(serve, start=when, newest_first=True) == [second, first]
    assert find(serve, tenant="nobody") == []
    assert [each.id for each in client.pending(kind=" Question")] == [question]
    assert [each.id for each in client.pending(tenant="acme", user="Carol", after=first)] == [parcel]
    with pytest.raises(ValueError, match="name the tenant"):
        client.pending(user="carol")
    with pytest.raises(ValueError, match="at most 16 words"):
        find(serve, search="a " * 17)


def test_what_waits_for_someone_is_what_a_worker_would_take_from_them(serve, monkeypatch):
    monkeypatch.setattr(listings, "_STREAMS_AT_ONCE", 3)
    client = serve(shop(), people=PEOPLE)
    users = ("alice", "bob", "slack:U1")
    asked = {(name, user): opened(client, order="1", policy=name, user=user) for name in POLICIES for user in users}
    asked |= {("question", user): opened(client, "wonder", user=user) for user in (*users, "dave")}
    until(lambda: all(client.request(asked["late", user]).action.escalated for user in users))
    for policy, user, by in (("pair", "bob", "alice"), ("group pair", "alice", "bob"), ("both", "alice", "bob")):
        assert client.decide(asked[policy, user], True, by=by).outcome == "counted"

    stated = [Voter(name, standing="member") for name in ("alice", "bob", "eve", "dave")]
    for voter in (*stated, Voter("alice"), Voter("dave", standing="member", groups=("DBA",))):
        # A wrong digest is looked at only once the voter has been admitted, and decides nothing.
        receipts = client.decide_many(dict.fromkeys(asked.values(), "wrong"), True, by=voter)
        admitted = [
            each for each, receipt in zip(asked.values(), receipts, strict=True) if receipt.outcome == "invalid"
        ]
        expected = [each for each in admitted if voter.name not in client.request(each).action.votes]
        assert bool(expected) is (voter.name != "eve")
        known = asyncio.run(People(PEOPLE).recognise(voter, "acme"))
        assert find(serve, voter=known) == expected, voter
        of_bob = [each for (_, user), each in asked.items() if user == "bob" and each in expected]
        assert find(serve, voter=known, search="bob") == find(serve, voter=known, requester="bob") == of_bob


def test_a_long_request_is_found_at_once_by_an_id_and_by_any_other_word_in_bounded_steps(serve, monkeypatch):
    monkeypatch.setattr(finding, "READS", 2)
    client = serve(shop())
    filler = " ".join(f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
    long = [opened(client, order=f"A-77{n}", note=f"{filler} ticket 900{n} {'x ' * 1000} end{n}") for n in range(5)]
    for search in ("774", "9004", "774 end4"):
        assert [each.action.id for each in pages(serve, search=search)[0].states] == [long[4]]
        assert find(serve, search=search) == [long[4]]
    steps = pages(serve, search="END4")
    assert [(page.read, len(page.states)) for page in steps] == [(2, 0), (2, 0), (1, 1)]
    assert steps[0].reached == client.request(long[1]).action.opened_at
    assert not steps[0].is_exact
    assert find(serve, search="wa wz") == long


def test_two_common_words_that_never_meet_cost_a_bounded_walk_and_lose_nothing(serve, monkeypatch):
    monkeypatch.setattr(finding, "WALKS", 1)
    monkeypatch.setattr(listings, "_SEEKS", 6)
    client = serve(shop())
    both = [opened(client, order=order) for order in ["red", "blue"] * 4 + ["red blue"]][-1]
    first, *_ = steps = pages(serve, search="red blue")
    assert first.reached
    assert [state.action.id for page in steps for state in page.states] == [both]


def test_the_history_has_each_outcome_and_who_decided_newest_first(serve):
    client = serve(shop(), people=PEOPLE)
    pair, refused, dropped = (opened(client, order=f"B{n}00", policy="pair", user="dave") for n in range(3))
    edited = client.decide(pair, Approve(arguments={"order": "B999", "policy": "pair"}), by="alice").successor
    alice = Voter("alice")
    assert find(serve, search="b999") == [edited]
    assert find(serve, voter=alice) == [refused, dropped]
    client.decide(edited, True, by="bob")
    ended(client, client.request(edited).action.run_id)
    client.decide(refused, False, by="bob")
    ended(client, client.request(refused).action.run_id)
    client.cancel(client.request(dropped).action.run_id)

    newest = {"closed": True, "newest_first": True}
    assert find(serve, **newest) == [dropped, refused, edited, pair]
    assert find(serve, **newest, voter=alice) == [edited, pair]
    assert find(serve, **newest, outcome=Settled.REJECTED) == find(serve, **newest, search="b100") == [refused]
    assert find(serve, **newest, requester="carol") == find(serve, **newest, only=["other"]) == find(serve) == []


def test_retention_and_erasure_leave_nothing_in_the_index_and_no_text_was_in_it(serve_real):
    client = serve_real(shop(), people=PEOPLE, retention=Retention(runs=0.01))
    parcel = {"speed": "express", "price": "1e2", "weight": 2}
    decided = opened(client, "ship", parcel=parcel), opened(client, order="Sesame", note="é " * 5000)
    voted = opened(client, order="Sesame", policy="pair", user="dave")
    client.decide(voted, True, by="alice")
    assert not any(word in b"".join(index_of(serve_real)).lower() for word in (b"sesame", b"alice", b"dave"))
    client.decide_many(decided, True, by="alice")
    until(lambda: len(client.runs()) == 1)
    assert all(voted.encode() in member for member in index_of(serve_real))
    serve_real.stop()
    client.tenants.erase("acme", user="dave")
    assert index_of(serve_real) == []


def test_a_secret_is_no_search_word_and_takes_the_start_of_the_input_out_of_lists(secret_key, serve):
    @tool(requires_confirmation=True)
    def log_in(name: str, password: Secret):
        return "in"

    client = serve(Agent("ops", Obedient(), tools=[log_in]))
    request = opened(client, "log_in", name="root", password="hunter2")
    assert find(serve, search="root") == [request]
    assert find(serve, search="hunter2") == find(serve, search="secret") == []
    assert client.runs()[0].about == ""


def test_a_run_is_about_the_start_of_its_checked_input_until_retention_drops_that(serve):
    guardrail = CallableGuardrail(lambda text: "forbidden" not in text, message="no")
    agent = Agent("ops", StrictModel(calls(("refund", {"order": "1"}))), tools=[refund], input_guardrails=[guardrail])
    client = serve(agent, retention=Retention(payloads=0.01))
    assert client.wait(client.submit("ops", "forbidden"), timeout=PATIENCE).about == ""
    run = client.wait(client.submit("ops", "Refund\r\n  it, token=abc " + "now " * 100_000), timeout=PATIENCE)
    assert client.runs()[0].about == ("Refund it, token=[secret] " + "now " * 20)[:80] + "…"
    client.cancel(run.run_id)
    until(lambda: client.runs()[0].about == "")


def test_requests_of_format_1_are_found_open_and_closed_and_erased(redis_server, namespace):
    fixture = json.loads((Path(__file__).parents[1] / "formats/format-1.json").read_bytes())
    keys = {key.replace("interlock:", f"{namespace}:", 1): typed for key, typed in fixture["keys"].items()}
    with raw_client(redis_server.url) as raw, Client(redis_server.url, namespace=namespace) as client:
        load(raw, keys)
        place = Address(redis_server.url, namespace)
        asked = {name: client.get(run).interrupt for name, run in fixture["runs"].items()}
        asked = {name: each.pending.id for name, each in asked.items() if each}
        everything = find(place)
        assert (everything[0], set(everything)) == (asked["doubt"], set(asked.values()))
        assert find(place, search="quorum", voter=Voter("bob", standing="member")) == [asked["quorum"]]
        closed = {client.request(each).settlement.outcome for each in find(place, closed=True)}
        assert closed >= {"approved", "cancelled"}
        client.tenants.erase("acme")
        assert not list(raw.scan_iter(f"{namespace}:*request-index"))
