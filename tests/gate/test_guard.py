"""`Gate.guard` around plain functions, through a server process and a worker process."""

import asyncio
import dataclasses
import datetime
import enum
import subprocess
import sys
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

from interlock import Answer, Approve, Reject, Secret
from interlock.gate import CallBlockedError, CallFailedError, Gate
from tests.support.kit import ended, stored
from tests.support.servers import unused_port
from tests.support.waiting import until


class Currency(enum.StrEnum):
    EUR = "EUR"
    USD = "USD"


class Money(BaseModel):
    amount: Decimal
    currency: Currency = Currency.EUR


class Login(BaseModel):
    user: str
    password: SecretStr


@dataclasses.dataclass(frozen=True)
class Receipt:
    paid: Money
    on: datetime.date


def test_the_function_gets_the_edited_arguments_as_their_types(desk):
    class Till:
        @desk.gate.guard(omit=["lock"])
        def refund(self, order: str, /, money: Money, *tags: Currency, lock, why: str = "late", **more: int):
            return order, money, tags, lock, why, more

    lock, money = threading.Lock(), {"amount": "5", "currency": "USD"}
    edit = Approve({"order": "B", "money": money, "tags": ["USD"], "why": "kind", "more": {"n": 2}})
    got = desk.deciding(lambda: Till().refund("A 🎁", Money(amount="19.90"), lock=lock), edit)
    shown = {"order": "A 🎁", "money": {"amount": "19.90", "currency": "EUR"}, "tags": [], "why": "late", "more": {}}
    assert desk.asked[0].arguments == shown
    assert got == ("B", Money(**money), ("USD",), lock, "kind", {"n": 2})
    assert got[2][0] is Currency.USD


def test_a_change_during_the_wait_does_not_reach_the_function(desk):
    def pay(typed: list[int], untyped):
        return typed, untyped

    typed, untyped = [1], Money(amount=1)
    paying = desk.pool.submit(desk.gate.guard(pay), typed, untyped)
    until(desk.client.pending)
    typed[0] = untyped.amount = 1000
    desk.decide(True)
    assert paying.result() == ([1], Money(amount=1))


@pytest.mark.parametrize(
    ("decision", "reason"), [(Reject("too much 💸"), "too much 💸"), (Approve({"cents": "all"}), "edit does not fit")]
)
def test_a_rejection_or_an_unusable_edit_runs_nothing(desk, decision, reason):
    @desk.gate.guard
    def refund(cents: int):
        pytest.fail("it ran")

    with pytest.raises(CallBlockedError, match=reason):
        desk.deciding(lambda: refund(5), decision)


def test_bad_settings_and_arguments_block_the_call(desk):
    def refund(cents: float):
        pytest.fail("it ran")

    for gate, cents, code in [
        (Gate("suport", url=desk.url, token=desk.token), 1, "unknown_gateway"),
        (Gate("support", url=desk.url, token="wrong"), 1, "unauthenticated"),
        (Gate("support", url=f"127.0.0.1:{unused_port()}", token=desk.token), 1, "server_unreachable"),
        (desk.gate, float("nan"), "invalid_arguments"),
        (desk.gate, "many", "invalid_arguments"),
    ]:
        with pytest.raises(CallBlockedError) as raised:
            gate.guard(refund)(cents)
        assert raised.value.code == code
        assert desk.token not in str(raised.value)


RECEIPT = Receipt(Money(amount="1.10"), datetime.date(2027, 1, 2))


@pytest.mark.parametrize("value", [RECEIPT, None, "12", {1: (Currency.USD, b"\xff", [RECEIPT], 1.0)}])
def test_a_replay_gets_an_equal_result_of_the_same_type(desk, value):
    ran = []

    @desk.gate.guard(key=lambda order: order)
    def refund(order):
        ran.append(order)
        return value

    assert desk.deciding(lambda: refund("A"), True) is value
    assert repr(desk.deciding(lambda: refund("A"))) == repr(value)
    assert ran == ["A"]


@pytest.mark.parametrize("result", [lambda: 1 / 0, threading.Lock, lambda: "x" * 2**21])
def test_a_replay_of_what_could_not_be_kept_raises_and_runs_nothing(desk, result):
    ran = []

    @desk.gate.guard(key="k")
    def refund():
        ran.append(1)
        return result()

    first = desk.pool.submit(refund)
    run_id = desk.decide(True).run_id
    first.exception(30)
    assert ended(desk.client, run_id).status == "completed"
    with pytest.raises(CallFailedError, match="already run"):
        refund()
    assert ran == [1]


def test_without_a_key_each_call_needs_its_own_approval(desk):
    ran = []
    refund = desk.gate.guard(lambda order: ran.append(order), name="refund")
    twins = [desk.pool.submit(refund, "A") for _ in range(2)]
    until(lambda: len(desk.client.pending()) == 2)
    for twin_done in (desk.decide(True), desk.decide(True)):
        ended(desk.client, twin_done.run_id)
    assert [twin.result() for twin in twins] == [None, None]
    desk.deciding(lambda: refund("A"), True)
    assert ran == ["A"] * 3


def test_a_timeout_in_the_function_is_in_doubt_until_a_person_says_what_happened(desk):
    @desk.gate.guard(key="k")
    def refund() -> Money:
        raise TimeoutError

    with pytest.raises(TimeoutError):
        desk.deciding(refund, True)
    assert desk.deciding(refund, Answer('{"amount": "3"}')) == Money(amount=3)
    assert desk.asked[1].kind == "in_doubt"


def test_secrets_are_neither_shown_nor_stored_yet_bound_to_the_approval(desk):
    got = []

    @desk.gate.guard(key="k")
    def log_in(pin: Secret, login: Login, extra):
        got.append((pin, login.user, login.password.get_secret_value(), extra))
        raise ValueError(f"refused {pin!r} and {login.password.get_secret_value()}")

    def start(pin):
        calling = desk.pool.submit(log_in, pin, Login(user="eve", password="dummy-pw"), SecretStr("dummy-extra"))
        return calling, until(desk.client.pending)[0].arguments

    calling, shown = start("dummy-pin")
    desk.decide(Approve(shown | {"login": shown["login"] | {"user": "bob"}}))
    assert "dummy-pin" in str(calling.exception(30))
    assert got == [("dummy-pin", "bob", "dummy-pw", SecretStr("dummy-extra"))]
    ended(desk.client, desk.asked[0].run_id)

    calling, other = start("dummy-other")
    assert (other["pin"] != shown["pin"], other["login"]) == (True, shown["login"])
    desk.decide(Approve(other | {"login": other["login"] | {"user": other["pin"]}}))
    assert "moves a secret" in str(calling.exception(30))
    everything = repr(stored(desk.served.fleet))
    assert "refused" in everything
    assert "dummy-" not in everything


def test_async_waits_hold_no_thread_and_cancelling_withdraws(desk):
    @desk.gate.guard
    async def refund(order: int) -> int:
        return order

    async def main():
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(desk.pool, desk.client.pending)
        threads = threading.active_count()
        tasks = [asyncio.create_task(refund(order)) for order in range(20)]
        await loop.run_in_executor(desk.pool, until, lambda: len(desk.client.pending()) == 20)
        assert threading.active_count() <= threads + 1
        order = (await loop.run_in_executor(desk.pool, desk.decide, True)).arguments["order"]
        assert await tasks[order] == order
        # `asyncio.run` cancels the others.

    asyncio.run(main())
    until(lambda: len(desk.client.runs(status="cancelled")) == 19)
    assert desk.client.pending() == []


def test_cancelling_a_function_that_has_started_leaves_it_in_doubt(desk):
    @desk.gate.guard
    async def refund():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    running = desk.pool.submit(asyncio.run, refund())
    desk.decide(True)
    assert isinstance(running.exception(30), asyncio.CancelledError)
    assert until(desk.client.pending)[0].kind == "in_doubt"


def test_it_loads_no_worker_no_redis_client_and_no_framework(desk):
    program = """
import sys
from interlock.gate import Gate
assert Gate("support").guard(lambda n: n + 1, name="add")(1) == 2
heavy = "redis dramatiq litestar langchain_core langgraph agents pydantic pydantic_ai".split()
print([name for name in [*heavy, "interlock.actors", "interlock.broker", "interlock.client"] if name in sys.modules])
"""
    env = {name: f' "{value}"\r\n' for name, value in desk.env.items()}
    done = desk.deciding(lambda: subprocess.run([sys.executable, "-c", program], env=env, capture_output=True), True)
    assert (done.stdout, done.stderr) == (b"[]\n", b"")


def test_the_function_gets_the_callers_own_objects_and_never_less_than_they_hold(desk):
    class Item(BaseModel):
        name: str

    class Gift(Item):
        wrapping: str

    @desk.gate.guard
    def add(cart: list[str], items: list[Item]):
        cart += [item.name for item in items]

    cart = []
    desk.deciding(lambda: add(cart, [Item(name="tea")]), True)
    assert cart == ["tea"]
    with pytest.raises(CallBlockedError, match="fields that its annotation would drop"):
        add(cart, [Gift(name="tea", wrapping="red")])
