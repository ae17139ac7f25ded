"""A call to an MCP server's tool: its round trips, and the questions between them."""

import math
import time
from functools import partial
from typing import Any, Literal

from mcp import MCPError, types
from mcp.shared.dispatcher import ProgressFnT

from interlock.agents.gateway.declaration import Gateway
from interlock.agents.mcp.connection import connection_to
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.listing import Listed
from interlock.agents.mcp.naming import plain_name
from interlock.agents.mcp.results import Json, read
from interlock.agents.tools.context import Context, has_recorded_steps
from interlock.agents.tools.tool import Arguments, Tool, ToolResponse
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import HumanInputFailedError, ToolServerError
from interlock.schemas.files import File, with_notes

_MAX_ROUND_TRIPS = 30
_PROGRESS_EVERY = 0.1  # seconds; each line is a commit


class ServerTool(Tool):
    confirms_as = "server"

    def __init__(
        self, name: str, server: MCPTools, remote_name: str, listed: Listed, gateway: Gateway | None = None
    ) -> None:
        self._free = server.trusted and listed.read_only
        super().__init__(
            _remote,
            name=name,
            description=listed.description,
            parameters=_without_null_defaults(listed.schema),
            requires_confirmation=not self._free,
            idempotent=self._free,
            interactive=True,
            timeout=server.timeout,
        )
        self.default_approval = server.approval
        self.also_denied_as = frozenset({plain_name(server.prefix + remote_name), remote_name})
        self.identity = f"{name} {server.identity} {remote_name}"
        self.version = server.identity
        self.source = server, remote_name, listed
        self.listed_as = listed.more
        self._gateway = gateway
        self._server = server
        self._remote_name = remote_name

    @property
    def has_fixed_gates(self) -> bool:
        # An agent asks the server for its list before each start. A gateway keeps the list fresh instead.
        return self._gateway is not None and super().has_fixed_gates

    @property
    def asks_for(self) -> str:
        """The label alone may be only a program such as npx."""
        name = connection_to(self._server).name
        return self._server.label + (f", which calls itself {name[:80]!r}" if name else "")

    async def invoke(self, values: Arguments, context: Context) -> ToolResponse:
        """Entered again after each answer. The round trips are steps, so none is made twice."""
        responses: Json | None = None
        state: str | None = None
        answers: Json = {}
        reusable: Json = {}
        files: list[File] = []
        asked = False
        for trip in range(_MAX_ROUND_TRIPS):
            request = partial(self._round_trip, context, values, responses, state, files)
            if trip or has_recorded_steps(context):
                reply = await context.step("MCP request", request)
            elif "questions" in (reply := await request()):  # most calls end here, and are spared a step's commits
                reply = await context.step("MCP request", reply.copy)
            if "questions" in reply:
                responses, state = {}, reply["state"]
                for key, question in reply["questions"].items():
                    wording = fingerprint(key, question)
                    asked = asked or wording not in reusable
                    answer = reusable.pop(wording, None) or await self._ask(context, question)
                    responses[key] = answers[wording] = answer
            elif reply.get("state_refused") and state is not None and asked:
                # The server's state did not outlast the wait. Begin again, and answer what it asks again alike.
                responses, state, reusable, asked = None, None, dict(answers), False
            else:
                lost = (
                    ["Its files were lost when the call was interrupted"] if reply.get("files", 0) > len(files) else []
                )
                status: Literal["error", "success"] = "error" if reply["failed"] else "success"
                return ToolResponse(with_notes(reply["text"], lost), status, reply.get("data"), files)
        return ToolResponse(f"The server had not finished after {_MAX_ROUND_TRIPS} requests.", "error")

    async def _round_trip(
        self, context: Context, arguments: Arguments, responses: Json | None, state: str | None, files: list[File]
    ) -> Json:
        answers = {key: {k: v for k, v in each.items() if v is not None} for key, each in (responses or {}).items()}
        # Guardrails read a result's text, so nothing else of the server's wording may pass them.
        verbatim = self._gateway is not None and not self._gateway.tool_result_guardrails
        on_progress = _progress_to(context, with_words=verbatim) if self._gateway else None
        try:
            connection = connection_to(self._server)
            result = await connection.call(
                self._remote_name, arguments, answers or None, state, free=self._free, on_progress=on_progress
            )
        except ToolServerError as error:
            return {"failed": True, "text": f"The request was not sent: {error}."}
        except MCPError as error:
            # Only this refusal is known to come before the tool's body. After any other error it may have acted.
            refused = isinstance(error.data, dict) and error.data.get("reason") == "invalid_request_state"
            return {"failed": True, "text": f"The server answered with an error: {error}", "state_refused": refused}
        if isinstance(result, types.CallToolResult):
            return read(result, files, verbatim=verbatim)
        questions = {}
        for key, request in (result.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                return {"failed": True, "text": f"The server needs {request.method}, which Interlock does not offer."}
            questions[key] = request.params.model_dump(mode="json", include={"message", "requested_schema", "url"})
        return {"questions": questions, "state": result.request_state}

    async def _ask(self, context: Context, question: Json) -> Json:
        """An expiry is let out, so that the policy's `on_timeout` holds. The server is not called again."""
        message, schema, approval = question["message"], question.get("requested_schema"), self._server.approval
        if schema and schema.get("properties"):
            try:
                return {"action": "accept", "content": await context.input(message, schema=schema, approval=approval)}
            except HumanInputFailedError:
                return {"action": "decline"}
        url = question.get("url")
        reason = f"Asked by {self._server.label}." + (f" Visit {url} first." if url else "")
        if await context.authorize(message, reason=reason, approval=approval):
            return {"action": "accept", "content": None if url else {}}
        return {"action": "decline"}


def _progress_to(context: Context, *, with_words: bool) -> ProgressFnT:
    shown_at = -math.inf

    async def show(progress: float, total: float | None, message: str | None) -> None:
        nonlocal shown_at
        if time.monotonic() >= shown_at + _PROGRESS_EVERY:
            shown_at = time.monotonic()
            amount = f"{progress:.12g}" + (f"/{total:.12g}" if total else "")
            await context.progress(f"{message} ({amount})" if message and with_words else amount)

    return show


def _remote(**arguments: Any) -> None:
    raise TypeError("an MCP server's tool runs only as a call of an agent")


def _without_null_defaults(schema: Json) -> Json:
    """Defaults are filled in before a call, and servers write `"default": null` for what must be left out."""
    properties = {
        name: {k: v for k, v in inner.items() if (k, v) != ("default", None)} if isinstance(inner, dict) else inner
        for name, inner in schema.get("properties", {}).items()
    }
    return schema | {"properties": properties}
