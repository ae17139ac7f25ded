"""A package's public names, each loaded when it is first used. Type checkers read the same imports."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module


def on_demand(package: str, listed_in: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A `__getattr__` and a `__dir__` for the package. `listed_in` is the module whose source imports the names."""

    def get(name: str) -> object:
        if name.startswith("_") or name not in homes(listed_in):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, value := getattr(import_module(homes(listed_in)[name]), name))
        return value

    return get, lambda: sorted({*vars(sys.modules[package]), *homes(listed_in)})


@cache
def homes(module: str) -> dict[str, str]:
    """Read from its code, since an installation may have no source."""
    import dis
    from importlib.util import find_spec

    found, home = {}, ""
    for step in dis.get_instructions(find_spec(module).loader.get_code(module)):  # type: ignore[union-attr]
        if step.opname == "IMPORT_NAME":
            home = step.argval
        elif step.opname == "IMPORT_FROM":
            found[step.argval] = home
    return found
