"""Tools that the caller holds, such as a coding agent's shell. Interlock knows only their names."""

from functools import lru_cache
from typing import Any

from interlock.agents.gateway.file_edits import EDITING_TOOLS, diff_of
from interlock.agents.tools.tool import Tool


class CallersTool(Tool):
    def __init__(self, name: str) -> None:
        preview = diff_of if name in EDITING_TOOLS else None
        super().__init__(_at_the_caller, name="tool", parameters={"type": "object"}, preview=preview)
        self.name, self.identity, self.version = name, f"{name} at the caller", ""

    @property
    def has_fixed_gates(self) -> bool:
        return False  # its start hands nothing to this worker


class CallersTools(dict[str, Tool]):
    """Has every name, and lists none."""

    def __missing__(self, name: str) -> Tool:
        return _named(name)

    def __contains__(self, name: object) -> bool:
        return True

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


_named = lru_cache(maxsize=1024)(CallersTool)


def _at_the_caller(**arguments: Any) -> None:
    raise TypeError("this tool runs at its caller")
