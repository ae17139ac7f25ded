"""Interlock inside a FastAPI app. Serve `api` with uvicorn, beside `interlock worker in_fastapi:app`.

Run as a program, it calls its own routes on an in-memory Redis.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse

from interlock import (
    Agent,
    App,
    ApprovalPolicy,
    AsyncClient,
    PendingAction,
    Receipt,
    RunResult,
    Scope,
    StateError,
    tool,
)
from interlock.testing import ScriptedLLM, in_memory

TENANT = "shop"
SIGNED_IN = {"customer-session": "customer:42", "staff-session": "staff:alice"}


@tool(requires_confirmation=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"order {order} refunded"


llm = ScriptedLLM([ScriptedLLM.tool_call("refund", {"order": 7}), "Your refund is on its way."])
support = Agent("support", llm, tools=[refund], approval=ApprovalPolicy(approvers=["staff:alice"]))
app = App([support])


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, AsyncClient]]:
    async with AsyncClient() as client:  # one for the process; it reads REDIS_URL
        yield {"interlock": client}


def interlock(request: Request) -> AsyncClient:
    return request.state.interlock


def signed_in(x_session: Annotated[str, Header()]) -> str:
    """Put your own sign-in here."""
    if x_session not in SIGNED_IN:
        raise HTTPException(401)
    return SIGNED_IN[x_session]


Interlock = Annotated[AsyncClient, Depends(interlock)]
User = Annotated[str, Depends(signed_in)]
Text = Annotated[str, Body(embed=True)]


def staff(user: User) -> str:
    if not user.startswith("staff:"):
        raise HTTPException(403)
    return user


Staff = Annotated[str, Depends(staff)]
api = FastAPI(lifespan=lifespan)


@api.exception_handler(StateError)
def refused(_: Request, error: StateError) -> JSONResponse:
    return JSONResponse({"code": error.code}, 404 if error.code.startswith("unknown_") else 409)


@api.post("/chat-token")
async def chat_token(client: Interlock, user: User) -> dict:
    """For a page that talks to `interlock serve` by itself."""
    issued = await client.tokens.create(user, rights=["chat"], tenant=TENANT, only=["support"])
    return {"token": issued.secret, "expires_at": issued.token.expires_at}


@api.post("/chat")
async def chat(client: Interlock, user: User, text: Text) -> StreamingResponse:
    """For a page that talks only to this server. Events hold tools' results, so pass on only what you choose."""

    async def lines() -> AsyncIterator[str]:
        async for event in client.stream("support", text, scope=Scope(TENANT, user)):
            if event.kind in ("delta", "model_reply") and event.text:
                yield f"event: {event.kind}\ndata: {json.dumps(event.text)}\n\n"
            elif event.request:
                yield f"event: waiting\ndata: {json.dumps(event.run_id)}\n\n"
                return

    return StreamingResponse(lines(), media_type="text/event-stream")


# Results go back as they are. They hold costs and approvers' names, so these routes are for staff.
@api.get("/requests")
async def pending(client: Interlock, _: Staff) -> list[PendingAction]:
    return await client.pending(tenant=TENANT)


@api.post("/requests/{request_id}/approve")
async def approve(client: Interlock, user: Staff, request_id: str) -> Receipt:
    return await client.confined_to(TENANT).decide(request_id, True, by=user)


@api.get("/runs/{run_id}")
async def run(client: Interlock, _: Staff, run_id: str) -> RunResult:
    return await client.confined_to(TENANT).wait(run_id)


if __name__ == "__main__":
    from fastapi.testclient import TestClient

    customer, alice = {"X-Session": "customer-session"}, {"X-Session": "staff-session"}
    with in_memory(support) as served:
        os.environ["REDIS_URL"] = served.aio.address.url
        with TestClient(api) as http:
            token = served.tokens.verify(http.post("/chat-token", headers=customer).json()["token"])
            print("token:", token.person, *token.rights)
            print(http.post("/chat", headers=customer, json={"text": "Refund order 7"}).text.splitlines()[0])
            (request,) = http.get("/requests", headers=alice).json()
            print(request["tool_name"], request["arguments"])
            print(http.post(f"/requests/{request['id']}/approve", headers=alice).json()["outcome"])
            print(http.get(f"/runs/{request['run_id']}", headers=alice).json()["final_output"])
            print("documented:", "RunResult" in http.get("/openapi.json").json()["components"]["schemas"])
