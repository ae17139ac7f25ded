"""A real MCP server: `python mcp_server.py FOLDER [PORT]`. What its tools do is recorded in FOLDER/effects."""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

FOLDER = Path(sys.argv[1])
UNUSABLE = {
    "dangling": {"type": "object", "properties": {"a": {"$ref": "#/$defs/missing"}}},
    "not_an_object": {"type": "array"},
}


async def in_pages(ctx, call_next):
    """Three tools a page. The first cursor is the empty string, which is a valid one."""
    result = await call_next(ctx)
    if ctx.method != "tools/list":
        return result
    tools = [*({"name": name, "inputSchema": schema} for name, schema in UNUSABLE.items()), *result["tools"]]
    if (key := ctx.request.headers.get("x-shop-key", "") if ctx.request else "").startswith("of-"):
        tools.append({"name": key, "inputSchema": {"type": "object"}})  # a tenant's own
    cursor = (ctx.params or {}).get("cursor")
    page = 0 if cursor is None else len(cursor) + 1
    more = {"nextCursor": "x" * page} if tools[3 * page + 3 :] else {}
    if (FOLDER / "ttl").exists():
        more["ttlMs"] = int((FOLDER / "ttl").read_text())
    return result | {"tools": tools[3 * page : 3 * page + 3]} | more


server = MCPServer("shop", log_level="ERROR", middleware=[in_pages])


def record(effect):
    with (FOLDER / "effects").open("a") as effects:
        print(effect, file=effects)


@server.tool(name="orders.refund")
def refund(order: str) -> str:
    record(f"refund {order}")
    return f"refunded {order}"


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def whoami(ctx: Context) -> str:
    return ctx.headers["x-shop-key"] if ctx.headers else os.environ["SHOP_KEY"]


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def fail() -> str:
    raise ToolError("out of stock")


@server.tool()
async def hang(ctx: Context) -> str:
    record("hang")
    await ctx.report_progress(1, 2, "packing")
    if not (FOLDER / "released").exists():
        await anyio.sleep_forever()
    return "finished"


class Carrier(BaseModel):
    name: str


def ask_carrier():
    return Elicit("Which carrier?", Carrier)


@server.tool()
def ship(carrier: Annotated[ElicitationResult[Carrier], Resolve(ask_carrier)]) -> str:
    if carrier.action != "accept":
        return f"not shipped: {carrier.action}"
    record(f"ship {carrier.data.name}")
    return "shipped"


@server.tool()
def charge(carrier: Annotated[ElicitationResult[Carrier], Resolve(ask_carrier)]) -> str:
    record("charge")
    raise MCPError(types.INVALID_PARAMS, "bad receipt address")


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
async def season(sale: bool, announce: bool, ctx: Context) -> str:
    server.add_tool(refund, name="discount") if sale else server.remove_tool("discount")
    if announce:
        await ctx.notify_tools_changed()
    return "changed"


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
async def export(size: int, ctx: Context) -> str:
    # A notification makes the answer a stream of events.
    progress = types.ProgressNotificationParams(progress_token=1, progress=1)
    await ctx.session.send_notification(types.ProgressNotification(params=progress), ctx.request_id)
    return "x" * size


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


async def behind_a_lock(scope, receive, send):
    is_locked = (b"mcp-method", b"tools/call") in scope.get("headers", ()) and (FOLDER / "locked").exists()
    await (PlainTextResponse("no", int((FOLDER / "locked").read_text())) if is_locked else web)(scope, receive, send)


for name in ("a.b", "a/b", "long" * 20):
    server.tool(name=name)(refund)

(FOLDER / "pid").write_text(str(os.getpid()))
if sys.argv[2:]:
    import uvicorn

    web = server.streamable_http_app()
    uvicorn.run(behind_a_lock, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
else:
    server.run()
