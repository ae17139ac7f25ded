"""Tools and a channel whose effects are recorded on the trial, outside Redis."""

import asyncio
from typing import NamedTuple

from msgspec import structs

from interlock import ApprovalPolicy, Context, OutcomeUnknownError, tool
from interlock.channels import Channel, DeliveryError
from tests.sweep.mortal import LEASE, Fault, this_worker


class Effect(NamedTuple):
    run: str
    tool: str
    arguments: dict
    key: str
    repeatable: bool


async def outside():
    """The trial, for a worker that is alive and awake."""
    worker = this_worker.get()
    if worker is worker.trial.frozen and not worker.awake.is_set():
        worker.trial.frozen = None  # by another run's commit, inside this body, where no check can stop it
    await worker.alive()
    return worker.trial


async def first_time(what):
    trial = await outside()
    first = what not in trial.flags
    trial.flags.add(what)
    return first


async def flag(name):
    while name not in (await outside()).flags:  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def act(ctx, name, arguments, *, approvals=0, repeatable=False):
    trial = await outside()
    given = {by for *call, by in trial.approvals if call == [ctx.run_id, name, arguments]}
    if len(given) < approvals:
        trial.problems.append(f"{name}({arguments}) ran with {len(given)} of {approvals} approvals")
    if not repeatable and trial.repeats[ctx.run_id] and this_worker.get() is trial.frozen:
        trial.problems.append(f"a thawed worker ran {name}({arguments}) after a person had run it again")
    trial.effects.append(Effect(ctx.run_id, name, arguments, ctx.idempotency_key, repeatable))
    return "ok"


def pay(quorum=1, currency="EUR", **terms):
    @tool(approval=ApprovalPolicy(quorum=quorum, **terms))
    async def pay(ctx: Context, to: str, currency: str = currency):
        return await act(ctx, "pay", {"to": to, "currency": currency}, approvals=quorum)

    return pay


def send(**options):
    @tool(**options)
    async def send(ctx: Context, to: str):
        return await act(ctx, "send", {"to": to}, repeatable=options.get("idempotent", False))

    return send


async def redirect(call_next, call, context):
    return await call_next(structs.replace(call, arguments={"to": "b"}), context)


@tool(effect="read")
async def look(ctx: Context, to: str):
    return await act(ctx, "look", {"to": to}, repeatable=True)


@tool
async def wire(ctx: Context, to: str):
    await act(ctx, "wire", {"to": to})
    if await first_time("wire"):
        raise OutcomeUnknownError("the bank hung up")
    return "ok"


@tool(timeout=LEASE / 2)
async def crawl(ctx: Context, to: str):
    """Outlasts its timeout, until a person has settled it."""
    await act(ctx, "crawl", {"to": to})
    await flag("settled")
    return "late"


@tool(interactive=True)
async def book(ctx: Context, to: str):
    async def reserve():
        return await act(ctx, "step", {"to": to})

    await ctx.step("reserve", reserve)
    await ctx.progress("reserved")
    assert await ctx.input("Which seat?") == "12A"
    return await act(ctx, "book", {"to": to})


@tool
async def tick(ctx: Context, to: str):
    """Goes on, and commits again, whatever becomes of the tasks that report its progress."""
    await asyncio.wait([asyncio.create_task(ctx.progress("working"))])
    return await act(ctx, "tick", {"to": to})


def migrate(until=None):
    @tool(exclusive=lambda arguments: "production")
    async def migrate(ctx: Context, to: str):
        trial, worker = await outside(), this_worker.get()
        # A person may settle a frozen worker's call, which frees its key.
        frozen = trial.fault in (Fault.FREEZE_BEFORE, Fault.FREEZE_AFTER)
        if any(not other.dead for other in trial.inside) and not frozen:
            trial.problems.append("two calls held one exclusive key")
        trial.inside.append(worker)
        await act(ctx, "migrate", {"to": to})
        await (flag(until) if until else asyncio.sleep(LEASE / 2))
        trial.inside.remove(worker)
        return "ok"

    return migrate


class Pager(Channel):
    """It is down for its first notice."""

    async def deliver(self, notice, notes):
        if await first_time("notice"):
            raise DeliveryError("down", retry_after=0.2)
        (await outside()).notices.append(notice)


async def archive(records):
    (await outside()).archives.append(records)
