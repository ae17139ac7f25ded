"""Reading an MCP server's list of tools, whatever is wrong with its pages or with one tool among them."""

import json
import logging
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from mcp import ClientSession, types

from interlock.agents.mcp.results import Json
from interlock.agents.mcp.schemas import usable_output_schema, usable_schema
from interlock.schemas.errors import SchemaError

log = logging.getLogger("interlock.worker")

_MAX_PAGES = 1000
_MAX_IDLE_PAGES = 20  # a server that filters its pages may have some with nothing on them
_UNSTATED_TTL = 60.0
_MORE = {"title", "icons", "annotations", "output_schema"}


class Listed(NamedTuple):
    """All that counts of a tool. A change in anything else is no change."""

    description: str
    schema: Json
    read_only: bool
    more: Json  # what only a gateway's callers see


Listing = dict[str, Listed]


async def read_listing(session: ClientSession) -> tuple[Listing, float]:
    """The tools by the server's own names, and for how many seconds they may be kept."""
    tools: Listing = {}
    cursor, cursors, idle_pages, ttls = None, set(), 0, []
    for _ in range(_MAX_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        ttls.append(page.ttl_ms / 1000 if session.discover_result else _UNSTATED_TTL)
        known = len(tools)
        for tool in page.tools:
            read_only = tool.annotations is not None and tool.annotations.read_only_hint is True
            if twin := tools.get(tool.name):  # nobody knows which of the two would run
                read_only = read_only and twin.read_only
            more = tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_MORE)
            tools[tool.name] = Listed(tool.description or "", tool.input_schema, read_only, more)
        idle_pages = 0 if len(tools) > known else idle_pages + 1
        if (cursor := page.next_cursor) is None or cursor in cursors or idle_pages == _MAX_IDLE_PAGES:
            return tools, min(ttls)
        cursors.add(cursor)
    raise ValueError(f"its list of tools does not end within {_MAX_PAGES} pages")


def mended_page(page: Json, label: str) -> Json:
    """The SDK would refuse a whole page for one malformed tool."""
    usable = (_usable(json.dumps(tool), label) for tool in page.get("tools") or [])
    return page | {"tools": [tool for tool in usable if tool is not None]}


@lru_cache(maxsize=4096)
def _usable(listed: str, label: str) -> Json | None:
    """Cached, since lists are read often: a schema is compiled once, and a warning is given once."""
    tool: Any = json.loads(listed)
    name = tool.get("name") if isinstance(tool, dict) else tool
    try:
        if not isinstance(tool, dict) or not isinstance(name, str):
            raise SchemaError("it has no name")
        hints, description = tool.get("annotations"), tool.get("description")
        more = {key: tool[key] for key in ("title", "icons", "annotations") if _fits(key, tool.get(key))}
        if isinstance(hints, dict):
            more["annotations"] = {key: hint for key, hint in hints.items() if _fits("annotations", {key: hint})}
        with suppress(SchemaError):
            more["outputSchema"] = usable_output_schema(tool.get("outputSchema"))
        return more | {
            "name": name,
            "description": description if isinstance(description, str) else "",
            "inputSchema": usable_schema(tool.get("inputSchema")),
        }
    except SchemaError as error:
        log.warning("the tool %.130r of %s is left out: %s", name, label, error)
        return None


def _fits(field: str, value: Any) -> bool:
    """Strictly, so that the text "true" marks no tool as read-only."""
    try:
        types.Tool.model_validate({"name": "", "inputSchema": {}, field: value}, strict=True, by_name=False)
    except ValueError:
        return False
    return value is not None
