"""Interlock: a runtime for AI agents whose risky actions wait for a person.

Its names are in `interlock.names`, which is loaded when the first is used. So a hook or a `Gate` imports no worker.
"""

from importlib import import_module
from importlib.util import find_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from interlock.names import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            names = import_module("interlock.names")
            if name == "__all__" or name in names.__all__:
                globals()[name] = getattr(names, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
