"""Somebody else's agent. It makes each call that the record orders, again and again until it has an answer.

It remembers nothing but the record, so after a kill it repeats every call whose answer it had not written down.
"""

import asyncio
import itertools
import json
import os
import ssl
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from interlock.gate import CallBlockedError, Gate
from interlock.gateway import wire
from ops.chaos_rig.record import CALLERS_LEASE, GATEWAY, Fact, Record

wire.ALIVE_EVERY = CALLERS_LEASE / 6
URLS = [f"http://127.0.0.1:{port}" for port in json.loads(os.environ["CHAOS_PORTS"])]
TOKENS = json.loads(os.environ["CHAOS_TOKENS"])
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes longer than a call
record = Record(Path(os.environ["CHAOS_FOLDER"]))


async def pay_here(order: int, amount: int, seconds: float) -> str:
    record.add(Fact("started", order, amount))
    await asyncio.sleep(seconds)
    return "paid"


async def through_gate(ordered: Fact, url: str, token: str) -> bool:
    pay = Gate(GATEWAY, url=url, token=token).guard(pay_here, key=str(ordered.order))
    try:
        await pay(ordered.order, ordered.amount or 0, ordered.seconds)
    except CallBlockedError as error:
        return error.code == "approval_denied"
    return True


async def over_mcp(ordered: Fact, url: str, token: str) -> bool:
    arguments = {"order": ordered.order, "amount": ordered.amount, "seconds": ordered.seconds}
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, verify=_NO_CERTIFICATES, timeout=30) as http,
        Client(streamable_http_client(f"{url}/mcp/{GATEWAY}", http_client=http)) as client,
    ):
        result = await client.call_tool("pay_there", arguments)
    return not result.is_error or "rejected" in str(result.content)


async def see_through(ordered: Fact) -> None:
    call = over_mcp if ordered.way == "mcp" else through_gate
    for attempt in itertools.count(ordered.order):
        try:
            if await call(ordered, URLS[attempt % len(URLS)], TOKENS[ordered.order % len(TOKENS)]):
                break
        except Exception as error:
            print(f"order {ordered.order}: {error!r}", flush=True)
        await asyncio.sleep(0.1)
    record.add(Fact("answered", ordered.order))


async def main() -> None:
    print("caller ready", flush=True)
    read = 0
    async with asyncio.TaskGroup() as calls:
        while True:
            facts = record.facts()[read:]
            read += len(facts)
            for fact in facts:
                if fact.kind == "ordered" and not record.has("answered", fact.order):
                    calls.create_task(see_through(fact))
            await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main())
