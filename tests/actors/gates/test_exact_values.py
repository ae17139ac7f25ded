"""A value is shown exactly as the tool gets it, or the call is refused."""

import contextlib
import dataclasses
import datetime
import enum
import functools
import math
import sqlite3
import typing
import uuid
from decimal import Decimal
from pathlib import Path

import msgspec
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from interlock import Agent, Approve, Context, ToolResponse, tool
from interlock.guardrails import RedactPII
from tests.support.kit import StrictModel, calls, decide, pause, records, run


class Env(enum.Enum):
    STAGING = "staging"
    PRODUCTION = "production"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def one(*values):
    return st.sampled_from(values)


ODD_NUMBERS = one(math.inf, math.nan, 10**400, -0.0, 2**53 + 1, 1e-320)
# Each annotation, what a model might send for it, and a default that differs each time if it can.
LEAVES = [
    (Env, one("staging", "production", "PRODUCTION"), lambda: Env.STAGING),
    (Level, one(1, 2, 3), lambda: Level.LOW),
    (Decimal, one("19.99", 19.99, 5, "NaN", "-Infinity", "1E+30", 0.1 + 0.2), lambda: Decimal("1.50")),
    (float, st.floats(-1e9, 1e9) | ODD_NUMBERS, lambda: math.inf),
    (int, st.integers() | one(1.0), lambda: uuid.uuid4().int),
    (str, st.text(max_size=5) | one("❤️", "a\0b"), lambda: uuid.uuid4().hex),
    (bytes, one("cm0gLXJmIC8=", "", "not base64"), lambda: b"abc"),
    (datetime.date, st.dates().map(str), datetime.date.today),
    (datetime.datetime, one("2026-12-31T23:59:59+05:30", "2026-12-31T00:00:00.25Z"), datetime.datetime.now),
    (uuid.UUID, st.uuids().map(str), uuid.uuid4),
    (Path, one("/etc//passwd", "a/./b/", "."), lambda: Path("out")),
    (frozenset[Env], one(["staging", "production"], []), frozenset),
    (int | str | None, one(1, "1", None), lambda: None),
    (typing.Any, one(None, [1, {"a": True}], {"a": math.nan}, {1: "a", "1": "b"}) | ODD_NUMBERS, dict),
]


def record_of(style, fields):
    """`fields` are names, annotations, and a default's factory or None."""
    if style == "pydantic":
        made = {name: (kind, pydantic.Field(default_factory=default)) for name, kind, default in fields}
        return pydantic.create_model("Model", **made)
    make, field = {
        "struct": (msgspec.defstruct, msgspec.field),
        "dataclass": (dataclasses.make_dataclass, dataclasses.field),
    }[style]
    declared = [(name, kind, *([field(default_factory=default)] if default else [])) for name, kind, default in fields]
    return make(f"Record{uuid.uuid4().hex}", declared, kw_only=True)


@st.composite
def parameters(draw, depth=2, in_model=False):
    """An annotation, and an argument for it."""
    shapes = ["leaf", "list", "dict", "pydantic", *([] if in_model else ["struct", "dataclass"])]
    shape = draw(one(*shapes)) if depth else "leaf"
    if shape == "leaf":
        kind, values, _ = draw(one(*LEAVES))
        return kind, draw(values)
    kind, value = draw(parameters(depth - 1, in_model or shape == "pydantic"))
    if shape in ("list", "dict"):
        return (list[kind], [value, value]) if shape == "list" else (dict[int, kind], {"7": value})
    other, _, default = draw(one(*LEAVES))
    return record_of(shape, [("given", kind, None), ("filled", other, default)]), {"given": value}


def assert_stands_for(shown, value):
    """Reads what people see with the standard library alone."""
    if isinstance(value, pydantic.BaseModel | msgspec.Struct) or dataclasses.is_dataclass(value):
        value = {"given": value.given, "filled": value.filled}
    if isinstance(value, dict):
        assert sorted(shown) == sorted(map(str, value))
        for key, item in value.items():
            assert_stands_for(shown[str(key)], item)
    elif isinstance(value, list):
        for pair in zip(shown, value, strict=True):
            assert_stands_for(*pair)
    elif isinstance(value, frozenset):
        assert shown == sorted(each.value for each in value)
    elif isinstance(value, bytes):
        assert msgspec.convert(shown, bytes) == value
    elif isinstance(value, datetime.date):
        assert type(value).fromisoformat(shown) == value
    elif isinstance(value, enum.Enum | Decimal | uuid.UUID | Path):
        assert type(value)(shown) == value
    else:
        assert (type(shown), repr(shown)) == (type(value), repr(value))


def test_gate_approver_journal_and_function_see_one_value_or_the_call_is_refused(serve_real):
    agent = Agent("ops", StrictModel())
    client, outcomes = serve_real(agent), []

    @settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(parameters())
    def check(parameter):
        kind, argument = parameter
        gated, got = [], []

        def take(value: kind):
            got.append(value)

        agent.toolbox.own = {"take": tool(take, requires_confirmation=lambda a: gated.append(a["value"]) is None)}
        agent.toolbox.offer(())
        agent.llm = StrictModel(calls(("take", {"value": argument})))
        result = run(client)
        outcomes.append(result.interrupted)
        if not result.interrupted:
            assert "invalid_arguments" in agent.llm.results[0].content
            assert not got
            return
        request = result.interrupt.pending
        assert decide(client, request, True).status == "completed"
        [value], [started] = got, records(client, result.run_id, "call_started")
        assert_stands_for(request.arguments["value"], value)
        assert started.payload["arguments"] == request.arguments
        assert_stands_for(request.arguments["value"], gated[0])
        assert gated[0] == value  # the others are its spellings, one of which the gate might deny

    check()
    assert len(outcomes) > outcomes.count(True) > len(outcomes) / 2


class Limit(pydantic.BaseModel):
    amount: float | None = None


@tool(requires_confirmation=True)
def act(limit: Limit | None = None, price: Decimal = Decimal(0), anything: typing.Any = None, rows: float = math.inf):
    return f"{price!r}"


@pytest.mark.parametrize(
    "given",
    [
        {"limit": {"amount": 10**400}, "rows": 1},
        {"anything": {"a": math.nan}, "rows": 1},
        {"anything": {1: "a", "1": "b"}, "rows": 1},
        {"price": "NaN", "rows": 1},
        {"price": 1234567890123456.78, "rows": 1},
        '{"rows": 1, "rows": 2}',
        {},
    ],
    ids=str,
)
def test_a_value_that_cannot_be_shown_is_refused_with_the_cause(serve_real, given):
    model = StrictModel(calls(("act", given)))
    assert run(serve_real(Agent("ops", model, tools=[act]))).status == "completed"
    assert "invalid_arguments" in model.results[0].content
    assert any(cause in model.results[0].content for cause in ("NaN", "given twice", "digits"))


def test_a_decimal_may_be_a_number(serve_real):
    model = StrictModel(calls(("act", {"price": 19.99, "rows": 1})))
    client = serve_real(Agent("ops", model, tools=[act]))
    decide(client, pause(client), True)
    assert model.results[0].content == "Decimal('19.99')"


class Patch(pydantic.BaseModel):
    title: str | None = None
    owner: str | None = None
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


def test_a_random_default_runs_as_approved_and_other_fields_stay_unset(serve):
    got = []

    @tool(requires_confirmation=True)
    def update(patch: Patch):
        got.append(patch)

    agent = Agent("ops", StrictModel(calls(("update", {"patch": {"title": "a"}}))), tools=[update])
    request = pause(serve(agent))
    assert decide(serve(agent), request, True).status == "completed"
    assert [str(each.id) for each in got] == [request.arguments["patch"]["id"]]
    assert "owner" not in got[0].model_fields_set


class Connection(pydantic.BaseModel):
    env: Env
    host: str = pydantic.Field(default_factory=lambda given: f"db.{given['env'].value}")


def test_an_edit_derives_its_defaults_anew(serve):
    got = []

    @tool(requires_confirmation=True)
    def migrate(to: Connection):
        got.append(to.host)

    client = serve(Agent("ops", StrictModel(calls(("migrate", {"to": {"env": "production"}}))), tools=[migrate]))
    decide(client, pause(client), Approve({"to": {"env": "staging"}}))
    assert got == ["db.staging"]


def test_a_default_that_differs_in_every_process_is_asked_about_once_more_and_then_kept(serve):
    got = []

    def agent():
        @tool(requires_confirmation=True)
        def send(key: str = uuid.uuid4().hex):
            got.append(key)

        return Agent("ops", StrictModel(calls(("send", {}))), tools=[send])

    first = pause(serve(agent()))
    second = decide(serve(agent()), first, True).interrupt.pending
    assert decide(serve(agent()), second, True).status == "completed"
    assert got == [second.arguments["key"]]


def result_of(serve, fn, **options):
    model = StrictModel(calls(("work", {})))
    run(serve(Agent("ops", model, tools=[tool(fn, name="work")], **options)))
    return model.results[0]


def logged(fn):
    return functools.wraps(fn)(lambda: fn())


def generates():
    yield "deleted"


async def generates_later():
    yield "deleted"


@pytest.mark.parametrize(
    "fn",
    [
        logged(generates),
        logged(generates_later),
        contextlib.contextmanager(generates),
        lambda: map(print, ["deleted"]),
        lambda: {"rows": (row for row in ["deleted"])},
    ],
)
def test_work_that_has_not_run_is_no_success(serve_real, fn):
    result = result_of(serve_real, fn)
    assert result.is_error
    assert "has not been done" in result.content


def test_a_cursor_stands_for_work_that_is_done(serve_real):
    assert not result_of(serve_real, lambda: sqlite3.connect(":memory:").execute("create table t (a)")).is_error


@pytest.mark.parametrize(
    ("returned", "text"),
    [
        ({"a": math.nan, "b": -math.inf}, '{"a":NaN,"b":-Infinity}'),
        ({1: "a", "1": "b"}, '{"1":"a","1":"b"}'),
        (Limit(amount=math.inf), '{"amount":Infinity}'),
        ({"out": "grüß".encode(), "at": Path("/a")}, '{"out":"grüß","at":"/a"}'),
    ],
)
def test_a_result_loses_nothing(serve_real, returned, text):
    assert result_of(serve_real, lambda: returned).content == text


@pytest.mark.parametrize("value", [math.inf, {1: "a", "1": "b"}, Limit(amount=math.nan)], ids=str)
def test_data_and_steps_that_would_lose_something_are_refused(serve_real, value):
    async def with_a_step(ctx: Context):
        return await ctx.step("measure", lambda: value)

    assert result_of(serve_real, with_a_step).is_error
    assert "cannot be kept" in result_of(serve_real, lambda: ToolResponse("ok", data=[value])).content


@pytest.mark.parametrize("wrap", [lambda raw: raw, lambda raw: [bytearray(raw)]])
def test_a_guardrail_reads_bytes_as_text(serve_real, wrap):
    result = result_of(serve_real, lambda: wrap(b"write to ann@example.com"), tool_result_guardrails=[RedactPII()])
    assert "write to" in result.content
    assert "ann@" not in result.content
