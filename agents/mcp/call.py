"""A call to an MCP server's tool: its round trips, and the questions between them."""

from collections.abc import Collection
from functools import partial
from typing import Any, Literal

from mcp import MCPError, types

from interlock.agents.mcp.connection import connection_to
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.results import Json, read
from interlock.agents.tools.context import Context
from interlock.agents.tools.tool import Arguments, Tool, ToolResponse
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import HumanInputFailedError, ToolServerError
from interlock.schemas.files import File, with_notes

_MAX_ROUND_TRIPS = 30


class ServerTool(Tool):
    def __init__(self, server: MCPTools, listed: types.Tool, name: str, also_denied_as: Collection[str]) -> None:
        free = server.trusted and listed.annotations is not None and listed.annotations.read_only_hint is True
        super().__init__(
            _remote,
            name=name,
            description=listed.description or "",
            parameters=_without_null_defaults(listed.input_schema),
            requires_confirmation=not free,
            approval=None if free else server.approval,
            interactive=True,
            timeout=server.timeout,
        )
        self.also_denied_as = frozenset(also_denied_as)
        self.identity = f"{name} {server.identity} {listed.name}"
        self.version = server.identity
        self._server = server
        self._remote_name = listed.name

    async def invoke(self, values: Arguments, context: Context) -> ToolResponse:
        """Entered again after each answer. The round trips are steps, so none is made twice."""
        responses: Json | None = None
        state: str | None = None
        answers: Json = {}
        reusable: Json = {}
        files: list[File] = []
        asked = False
        for _ in range(_MAX_ROUND_TRIPS):
            reply = await context.step("MCP request", partial(self._round_trip, values, responses, state, files))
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
        self, arguments: Arguments, responses: Json | None, state: str | None, files: list[File]
    ) -> Json:
        answers = {key: types.ElicitResult(**answer) for key, answer in (responses or {}).items()}
        try:
            result = await connection_to(self._server).call(self._remote_name, arguments, answers or None, state)
        except ToolServerError as error:
            return {"failed": True, "text": f"The request was not sent: {error}."}
        except MCPError as error:
            # Only this refusal is known to come before the tool's body. After any other error it may have acted.
            refused = isinstance(error.data, dict) and error.data.get("reason") == "invalid_request_state"
            return {"failed": True, "text": f"The server answered with an error: {error}", "state_refused": refused}
        if isinstance(result, types.CallToolResult):
            return read(result, files)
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


def _remote(**arguments: Any) -> None:
    raise TypeError("an MCP server's tool runs only as a call of an agent")


def _without_null_defaults(schema: Json) -> Json:
    """Defaults are filled in before a call, and servers write `"default": null` for what must be left out."""
    properties = {
        name: {k: v for k, v in inner.items() if (k, v) != ("default", None)} if isinstance(inner, dict) else inner
        for name, inner in schema.get("properties", {}).items()
    }
    return schema | {"properties": properties}
