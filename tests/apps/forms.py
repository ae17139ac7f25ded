"""Tools whose questions and arguments have the types that users write."""

import enum
import hashlib
import json
from datetime import date, datetime
from typing import Annotated

import msgspec
import pydantic

from interlock import ApprovalPolicy, Context, Secret, tool
from tests.support import effects


def mark(value):
    """Tells what a tool was given, where the value itself would be masked."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Tier(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Contact(pydantic.BaseModel):
    name: str
    phone: str | None = None


class Plan(pydantic.BaseModel):
    share: float = pydantic.Field(gt=0, le=5)
    start: date
    owner: Contact
    deputy: Contact | None = None
    tier: Tier | None = None
    seats: int = 3
    ports: list[int] = []
    upgrades: list[Tier] = []
    guests: list[Contact] = []


class Login(msgspec.Struct):
    user: str
    password: Secret


class Database(msgspec.Struct):
    port: Annotated[int, msgspec.Meta(le=65535)]
    login: Login
    spare_keys: list[Secret] = []


TYPES = {"text": str, "plan": Plan, "database": Database, "moment": datetime}


@tool(interactive=True)
async def fill_in(ctx: Context, kind: str) -> str:
    if kind == "key":
        return mark(await ctx.secret("Paste the key.", kind="Private key"))
    answer = await ctx.input("Well?", type=TYPES[kind])
    if isinstance(answer, Plan):
        return answer.model_dump_json(exclude_unset=True)
    return mark(msgspec.to_builtins(answer))


@tool(requires_confirmation=True)
def connect(port: int, token: Secret, login: Login) -> str:
    return mark([port, token, login.password])


@tool(requires_confirmation=True, timeout=0.05, approval=ApprovalPolicy(approvers=["alice", "bob"]))
def pay(ctx: Context) -> str:
    ctx.progress(ctx.idempotency_key)
    effects.hold_until_released("pay")
    return "late"


TOOLS = [fill_in, connect, pay]
