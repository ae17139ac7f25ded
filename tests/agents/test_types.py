import asyncio
import dataclasses

import msgspec
import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from interlock import Agent, Answer, Approve, Context, SchemaError, Secret, tool
from interlock.guardrails import RedactPII
from interlock.schemas.text import MASK
from tests.support.kit import StrictModel, calls, decide, mailer, pause, run


class AsStruct(msgspec.Struct):
    team: str
    level: int


@dataclasses.dataclass
class AsDataclass:
    team: str
    level: int


class AsModel(BaseModel):
    team: str
    level: int


class Login(BaseModel):
    password: SecretStr = Field(alias="passWord")
    pin: Secret | None = None


class Account(BaseModel):
    email: str
    login: Login
    admin: bool = Field(default=False, exclude=True)
    deputies: list["Account"] = []

    @field_validator("email")
    @classmethod
    def normalised(cls, email):
        if "@" not in email:
            raise ValueError("an address needs an @")
        return email.strip().lower()


@dataclasses.dataclass
class Batch:
    accounts: list[Account]


KINDS = pytest.mark.parametrize("kind", [AsStruct, AsDataclass, AsModel])
GOOD = '{"team": "billing", "level": 2}'
ACCOUNT = {"email": " Ann@Example.COM", "login": {"passWord": "hunter22", "pin": "pin-9182"}}


pytestmark = pytest.mark.usefixtures("secret_key")


class Answers:
    """A rejected answer leaves the conversation, so this model counts its calls instead."""

    def __init__(self, *answers):
        self.answers = answers
        self.heard = []

    async def chat(self, messages, *, tools):
        self.heard.append(messages)
        return calls(content=self.answers[len(self.heard) - 1])


@KINDS
def test_a_bad_answer_is_asked_for_again_and_a_fenced_one_is_typed(kind):
    model = Answers("Billing, I think.", '{"team": "billing"}', f"```JSON\r\n{GOOD}\r\n```\n")
    agent = Agent("ops", model, "Be brief.", output_type=kind)
    result = agent.run("go")
    assert result.final_output == kind(team="billing", level=2)
    assert agent.client.get(result.run_id).final_output == GOOD
    assert model.heard[0][0].content.startswith("Be brief.")
    assert '"level"' in model.heard[0][0].content
    assert "level" in model.heard[2][-1].content


def test_an_answer_that_a_guardrail_breaks_is_blocked_after_three_tries(serve_real):
    model = Answers(*['{"team": "billing", "level": 4111111111111111}'] * 3)
    result = run(serve_real(Agent("ops", model, output_type=AsModel, output_guardrails=[RedactPII()])))
    assert (result.status, len(model.heard)) == ("blocked", 3)


def test_the_answer_is_typed_after_a_pause():
    agent, _ = mailer("ann", output_type=list[AsModel])
    agent.llm.replies += (f"[{GOOD}]",)
    paused = asyncio.run(agent.arun("go"))
    assert paused.final_output is None
    assert agent.resume(True, scope=paused.interrupt.scope).final_output == [AsModel(team="billing", level=2)]


@KINDS
def test_a_tool_takes_asks_for_and_returns_each_kind(kind, serve_real):
    got = []

    @tool(interactive=True)
    async def route(tickets: dict[str, list[kind]], ctx: Context, fallback: kind | None = None):
        got.extend([*tickets["new"], await ctx.input("Another?", type=kind)])
        return got[-1]

    model = StrictModel(calls(("route", {"tickets": {"new": [{"team": "a", "level": 1}]}})))
    client = serve_real(Agent("ops", model, tools=[route]))
    decide(client, pause(client), Answer({"team": "b", "level": 2}))
    assert got == [kind(team="a", level=1), kind(team="b", level=2)]
    assert model.results[0].content == '{"team":"b","level":2}'


def test_the_approver_sees_and_edits_normalised_fields_while_secrets_reach_only_the_tool(serve_real):
    got = []

    @tool(requires_confirmation=True)
    def create(batch: Batch, key: SecretStr):
        got.extend([batch.accounts[0], key])
        return batch

    model = StrictModel(calls(("create", {"batch": {"accounts": [ACCOUNT]}, "key": "key-5150"})))
    client = serve_real(Agent("ops", model, tools=[create]))
    request = pause(client)
    shown = {"email": "ann@example.com", "login": {"passWord": MASK, "pin": MASK}, "admin": False, "deputies": []}
    assert request.arguments == {"batch": {"accounts": [shown]}, "key": MASK}

    edited = {"batch": {"accounts": [shown | {"email": "BO@example.com"}]}, "key": MASK}
    assert decide(client, request, Approve(arguments=edited)).final_output == "done"
    assert got == [Account(**ACCOUNT | {"email": "bo@example.com"}), SecretStr("key-5150")]
    journal = repr(client.journal(request.run_id))
    assert not [secret for secret in ("hunter22", "pin-9182", "key-5150") if secret in journal]


def test_a_validator_refuses_a_call_and_an_answer_without_quoting_secrets(serve_real):
    got = []

    @tool(interactive=True)
    async def create(ctx: Context, account: Account | None = None):
        got.append(await ctx.input("Which?", type=Account))

    bad = ACCOUNT | {"email": "ann"}
    model = StrictModel(calls(("create", {"account": bad})), calls(("create", {})))
    client = serve_real(Agent("ops", model, tools=[create]))
    again = decide(client, pause(client), Answer(bad)).interrupt.pending
    assert "needs an @" in again.prompt
    assert "needs an @" in model.results[0].content
    decide(client, again, Answer(ACCOUNT))
    assert got == [Account(**ACCOUNT)]
    assert "hunter22" not in repr(client.journal(again.run_id))


def test_an_answer_cannot_have_a_secret_field():
    with pytest.raises(SchemaError, match="stored and shown"):
        Agent("ops", StrictModel(), output_type=Account)


def test_an_answer_with_a_repeated_key_is_asked_for_again():
    model = Answers('{"team": "billing", "level": 1, "level": 3}', GOOD)
    assert Agent("ops", model, output_type=AsStruct).run("go").final_output.level == 2
