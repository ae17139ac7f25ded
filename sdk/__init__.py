"""Interlock: a runtime for AI agents whose risky actions wait for a person.

`interlock.names` says where each of its names is, and each is loaded when it is first used. So a hook, a `Gate` or a
client imports no worker.
"""

from importlib import import_module

from interlock.schemas.lazy_names import on_demand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from interlock.names import *  # noqa: F403
else:
    _load, __dir__ = on_demand(__name__, "interlock.names")

    def __getattr__(name: str) -> object:
        return import_module("interlock.names").__all__ if name == "__all__" else _load(name)
