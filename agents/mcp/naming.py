"""The names that MCP servers' tools go by: every model provider must take them, and no two may be alike."""

import re
from collections.abc import Collection

from interlock.agents.mcp.declaration import MCPTools
from interlock.schemas.codec import fingerprint

LONGEST_NAME = 64
_SUFFIX = 8
_STEM = LONGEST_NAME - _SUFFIX - 1
_SUFFIXED = re.compile(rf"(.*)_[0-9a-f]{{{_SUFFIX}}}")


def plain_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def suffixed_name(server: MCPTools, remote: str) -> str:
    return f"{plain_name(server.prefix + remote)[:_STEM]}_{fingerprint(server.identity, remote)[:_SUFFIX]}"


class ToolNames:
    """Every name that the given ones may turn into. It needs no list, so it holds in any process and after any change.

    One that is `taken`, as by an agent's own tool, means only itself.
    """

    def __init__(self, given: Collection[str], servers: Collection[MCPTools], taken: Collection[str]) -> None:
        self.given = given
        self.of_servers = sorted(name for name in given if name not in taken)
        prefixes = {"", *(server.prefix for server in servers)}
        self._plain = {plain_name(prefix + name) for name in self.of_servers for prefix in prefixes}
        self._stems = {name[:_STEM] for name in self._plain}
        self._taken = taken

    def __contains__(self, name: object) -> bool:
        if name in self.given:
            return True
        if not isinstance(name, str) or name in self._taken:
            return False
        suffixed = _SUFFIXED.fullmatch(name)
        return name in self._plain or (suffixed is not None and suffixed[1] in self._stems)
