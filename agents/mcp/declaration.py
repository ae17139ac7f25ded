"""The declaration of an MCP server whose tools an agent may use."""

import asyncio
import copy
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Self

from yarl import URL

from interlock.agents.by_scope import ByScope, is_by_scope
from interlock.agents.checks import check_flag, check_number, import_extra
from interlock.agents.policies import ApprovalPolicy
from interlock.schemas.codec import fingerprint
from interlock.schemas.limits import TOOL_TIMEOUT


class MCPTools:
    """An MCP server's tools, for an agent's `tools`. Nothing starts or connects until a worker needs them.

    Every call waits for approval, unless the server is `trusted` and marks the tool read-only.
    """

    def __init__(
        self,
        *,
        command: str | Sequence[str | os.PathLike[str]] | None = None,
        url: str | None = None,
        trusted: bool = False,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | ByScope | None = None,
        approval: ApprovalPolicy | None = None,
        prefix: str = "",
        timeout: float = TOOL_TIMEOUT,
    ) -> None:
        if (command is None) == (url is None):
            raise ValueError("MCPTools takes either command= or url=")
        if (env and command is None) or (headers and url is None):
            raise ValueError("MCPTools takes env= with command=, and headers= with url=")
        check_flag("MCPTools.trusted", trusted)
        check_number("MCPTools.timeout", timeout)
        if not isinstance(approval, ApprovalPolicy | None):
            raise TypeError(f"MCPTools.approval takes an ApprovalPolicy, not {approval!r:.80}")
        if not isinstance(prefix, str) or not re.fullmatch(r"[a-zA-Z0-9_-]{0,32}", prefix):
            raise ValueError("MCPTools.prefix takes up to 32 ASCII letters, digits, '_' or '-'")
        self.command = [] if command is None else _words(command)
        self.url = None if url is None else _address(url)
        self.env = _texts("env", env)
        self.headers_for: Any = headers if is_by_scope("MCPTools.headers", headers) else None
        self.headers = {} if self.headers_for else checked_headers(headers)
        self.trusted = trusted
        self.approval = approval
        self.prefix = prefix
        self.timeout = timeout
        # Only the program or the host, since arguments and paths may hold credentials.
        self.label = f"the MCP server {URL(self.url).origin() if self.url else self.command[0]}"
        self.identity = fingerprint(self.command, self.url, self.env, self.headers)
        self.connections: dict[asyncio.AbstractEventLoop, Any] = {}  # see `connection_to`
        self.made: dict[object, dict[str, Any]] = {}  # see `tools_of`
        import_extra("mcp", extra="mcp", needed_by="MCPTools")

    def own_copy(self, headers: dict[str, str]) -> Self:
        """With a connection of its own. Its identity stays, so a renewed credential voids no approval."""
        twin = copy.copy(self)
        twin.headers, twin.headers_for, twin.connections, twin.made = headers, None, {}, {}
        return twin

    async def disconnect(self) -> None:
        if connection := self.connections.pop(asyncio.get_running_loop(), None):
            await connection.close()

    def __repr__(self) -> str:
        return f"<MCPTools of {self.label}>"


def checked_headers(given: object) -> dict[str, str]:
    headers = {name.strip(): value.strip() for name, value in _texts("headers", given).items()}
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise ValueError("MCPTools.headers takes printable ASCII on one line")
    return headers


def _words(command: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    words = shlex.split(command) if isinstance(command, str) else command
    if not isinstance(words, Sequence) or not words or not all(isinstance(w, str | os.PathLike) for w in words):
        raise ValueError("MCPTools.command takes a program and its arguments, as text or as a list of texts")
    return [os.fspath(word) for word in words]


def _address(url: str) -> str:
    parsed = URL(str(url).strip())
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("MCPTools.url must start with http:// or https:// and name a host")
    return str(parsed)


def _texts(field: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"MCPTools.{field} takes a dict, not {type(given).__name__}")
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"MCPTools.{field}[{name!r}] must be text, not {type(value).__name__}")
    return dict(given or {})
