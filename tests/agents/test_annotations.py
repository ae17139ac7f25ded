"""Parameters and answers as people annotate them. Every annotation here is text until it is read."""

from __future__ import annotations

import dataclasses
import json
import secrets
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal, NewType
from uuid import UUID, uuid4

import msgspec
import pydantic
import pytest
from annotated_types import Gt
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, PositiveInt, SecretStr, StringConstraints

from interlock import Agent, Approve, SchemaError, Secret, tool
from interlock.schemas.text import MASK
from tests.support.kit import StrictModel, calls, decide, pause, run


class Card(BaseModel):
    kind: Literal["card"]
    number: SecretStr


class Invoice(BaseModel):
    kind: Literal["invoice"]
    days: PositiveInt = 30


class Update(BaseModel):
    id: UUID
    name: str


class Create(BaseModel):
    id: pydantic.UUID4 = Field(default_factory=uuid4)
    name: str


class Delete(Update):
    pass


@dataclasses.dataclass
class Seats:
    count: int = Field(gt=0)


@pydantic.dataclasses.dataclass
class Level:
    level: PositiveInt


@dataclasses.dataclass
class Renamed:
    token: Annotated[Secret, Field(alias="Token")]


class Mixed(msgspec.Struct):
    count: PositiveInt


Payment = Annotated[Card | Invoice, Field(discriminator="kind")]
ID = UUID("030ba9eb-cc58-414e-bf1e-ab037d131ade")
INVOICE = Invoice(kind="invoice")

# The type, what is sent, what the tool gets, and what is refused.
TYPES = [
    (Annotated[int, Field(ge=1)], 1, 1, 0),
    (Annotated[int, Gt(0)], 1, 1, 0),
    (NewType("Count", PositiveInt), 1, 1, 0),
    (PositiveInt | None, None, None, -1),
    (Annotated[int | None, Field(le=5)], 5, 5, 6),
    (dict[str, list[PositiveInt]], {"a": [1]}, {"a": [1]}, {"a": [0]}),
    (Annotated[set[int], Field(min_length=2)], [2, 1], {1, 2}, [1]),
    (Annotated[str, StringConstraints(to_lower=True, max_length=3)], "A\U0001f600", "a\U0001f600", "abcd"),
    (Annotated[str, Field(pattern=r"^v\d+$")], "v1", "v1", "1"),
    (Annotated[str, AfterValidator(str.strip)], " a ", "a", 1),
    (Annotated[Decimal, Field(gt=0, decimal_places=2)], 19.99, Decimal("19.99"), "0.001"),
    (list[HttpUrl], ["https://example.com"], [HttpUrl("https://example.com/")], ["ftp://example.com"]),
    (HttpUrl, "https://example.com/\u00e9", HttpUrl("https://example.com/%C3%A9"), "example"),
    (pydantic.UUID4, str(ID), ID, str(UUID(int=1))),
    (pydantic.AwareDatetime, "2030-01-01T09:00:00Z", datetime(2030, 1, 1, 9, tzinfo=UTC), "2030-01-01T09:00:00"),
    (pydantic.NaiveDatetime, "2030-01-01T09:00:00", datetime(2030, 1, 1, 9), "2030-01-01T09:00:00Z"),
    (Annotated[time, Field(ge=time(9))], "09:30:00", time(9, 30), "08:00:00"),
    (Annotated[date, Field(gt=date(2030, 1, 1))], "2030-01-02", date(2030, 1, 2), "2030-01-01"),
    (pydantic.Base64Bytes, "aGk=", b"hi", "a"),
    (IPv4Address, "10.0.0.1", IPv4Address("10.0.0.1"), "10.0.0"),
    (Path | list[Path], ["a/b"], [Path("a/b")], 1),
    (Annotated[Path, "Where"] | None, "a", Path("a"), 1),
    (Invoice | Update, {"kind": "invoice"}, INVOICE, {"kind": "cash"}),
    (list[Invoice | str], [{"kind": "invoice"}, "a"], [INVOICE, "a"], [1]),
    (Seats, {"count": 1}, Seats(1), {"count": 0}),
    (list[Level], [{"level": 1}], [Level(1)], [{"level": 0}]),
]


def taking(kind):
    def take(value): ...

    take.__annotations__["value"] = kind
    return tool(take)


@pytest.mark.parametrize(("kind", "sent", "got", "refused"), TYPES)
def test_a_type_keeps_its_rules_and_what_is_shown_reads_back_the_same(kind, sent, got, refused):
    signature = taking(kind).signature
    bound = signature.bind({"value": sent})
    assert bound.values == signature.bind(bound.arguments).values == {"value": got}
    with pytest.raises(ValueError, match="value"):
        signature.bind({"value": refused})


@pytest.mark.parametrize(("kind", "sent", "got", "refused"), TYPES)
def test_an_answer_may_be_of_the_same_types(kind, sent, got, refused):
    answers = Agent("ops", StrictModel(), output_type=kind).typed_output
    assert answers.read(json.dumps(sent)) == got
    assert not answers.check(json.dumps(refused)).passed


def test_the_schema_shows_bounds_defaults_and_descriptions():
    @tool
    def extend(
        user: Annotated[str, "Who"],
        tags: list[Annotated[str, "A tag"]],
        sizes: list[Annotated[PositiveInt, "A size"]],
        start: Annotated[int, Field(ge=0)],
        *,
        days: int = Field(gt=0, description="How long"),
        seats: Annotated[int, Field(le=9)] = 2,
        notes: list[str] = Field(default_factory=list, description="Why"),
        from_: str = Field("web", alias="from"),
    ):
        """Extend a trial.

        Args:
            start: When
            from_: Where
        """

    assert extend.parameters["required"] == ["user", "tags", "sizes", "start", "days"]
    assert extend.parameters["properties"] == {
        "user": {"type": "string", "description": "Who"},
        "tags": {"type": "array", "items": {"type": "string", "description": "A tag"}},
        "sizes": {"type": "array", "items": {"type": "integer", "exclusiveMinimum": 0, "description": "A size"}},
        "start": {"type": "integer", "minimum": 0, "description": "When"},
        "days": {"type": "integer", "exclusiveMinimum": 0, "description": "How long"},
        "seats": {"type": "integer", "maximum": 9, "default": 2},
        "notes": {"type": "array", "items": {"type": "string"}, "default": [], "description": "Why"},
        "from": {"type": "string", "default": "web", "description": "Where"},
    }


@pytest.mark.usefixtures("secret_key")
@pytest.mark.parametrize("edit", [None, {"from": "api"}])
def test_the_tool_gets_what_the_approver_saw_with_random_defaults_aliases_and_secrets(serve_real, edit):
    got = {}

    @tool(requires_confirmation=lambda a: a["hook"] == "https://example.com/")
    def charge(
        payment: Payment,
        hook: HttpUrl = Field("https://example.com", validate_default=True),
        key: UUID = Field(default_factory=uuid4),
        pin: Secret = Field(default_factory=lambda: f"pin-{secrets.token_hex()}", min_length=4),
        from_: str = Field("web", alias="from"),
    ):
        got.update(payment=payment, key=str(key), pin=pin, from_=from_)

    model = StrictModel(calls(("charge", {"payment": {"kind": "card", "number": "hunter22"}})))
    client = serve_real(Agent("ops", model, tools=[charge]))
    request = pause(client)
    assert decide(client, request, Approve(arguments=edit and request.arguments | edit)).final_output == "done"
    shown = {"payment": {"kind": "card", "number": MASK}, "hook": "https://example.com/", "pin": MASK, "from": "web"}
    assert request.arguments == shown | {"key": got["key"]}
    assert (got["payment"], got["from_"]) == (Card(kind="card", number="hunter22"), "api" if edit else "web")
    assert got["pin"].startswith("pin-")
    assert not [secret for secret in ("hunter22", "pin-") if secret in repr(client.journal(request.run_id))]


def test_the_model_is_told_which_bound_it_broke_inside_a_union_and_no_secret():
    with pytest.raises(ValueError, match="minimum of 0"):
        taking(PositiveInt | None).signature.bind({"value": 0})
    with pytest.raises(ValueError, match="shorter than 20") as refusal:
        taking(Annotated[Secret, Field(min_length=20)] | None).signature.bind({"value": "hunter22"})
    assert "hunter22" not in str(refusal.value)


def test_a_member_of_a_union_that_would_be_shown_like_another_is_denied(serve):
    @tool(requires_confirmation=True)
    def save(change: Update | Create = Field(description="What to save")): ...

    model = StrictModel(calls(("save", {"change": {"name": "a"}})))
    assert run(serve(Agent("ops", model, tools=[save]))).status == "completed"
    assert "ambiguous" in model.results[0].content


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Update | Delete, "same fields"),
        (Mixed, "msgspec's"),
        (Annotated[int, msgspec.Meta(le=5), Field(ge=1)], "msgspec's"),
        (
            Annotated[str, msgspec.Meta(extra_json_schema={"writeOnly": True}), "A key", Field(min_length=1)],
            "msgspec's",
        ),
        (Renamed, "alias"),
        (pydantic.Secret[str], "SecretStr"),
        (Iterable[PositiveInt], "only once"),
        (Annotated[bytes, Field(max_length=9)], "Base64Bytes"),
        (Annotated[subprocess.Popen, "A process"], "not a supported type"),
        (Annotated[str, Field(pattern="(")], "regex"),
    ],
)
def test_a_type_whose_rules_would_not_be_kept_is_refused_where_it_is_declared(kind, cause):
    with pytest.raises(SchemaError, match=f"(?s)take.*`value`.*{cause}"):
        taking(kind)
    with pytest.raises(SchemaError, match=f"(?s)output_type.*{cause}"):
        Agent("ops", StrictModel(), output_type=kind)


def test_plain_annotations_need_no_pydantic():
    program = """
import sys
from pathlib import Path
from typing import Annotated
from interlock import tool
def read(path: Annotated[Path, "Which"], mode: Path = Path("r")): ...
assert tool(read).signature.bind({"path": "a"}).values == {"path": Path("a"), "mode": Path("r")}
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
