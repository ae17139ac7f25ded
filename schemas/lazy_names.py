"""A package's public names, each loaded when it is first used. Type checkers read the same imports."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module


def on_demand(package: str, listed_in: str) -> Callable[[str], object]:
    """A `__getattr__` for the package. `listed_in` is the module whose source imports the names."""

    def get(name: str) -> object:
        if name.startswith("_") or name not in homes(listed_in):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, value := getattr(import_module(homes(listed_in)[name]), name))
        return value

    return get


@cache
def homes(module: str) -> dict[str, str]:
    import ast
    from importlib.util import find_spec

    tree = ast.parse(find_spec(module).loader.get_source(module))  # type: ignore[union-attr]
    imports = (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom))
    return {alias.name: each.module or "" for each in imports for alias in each.names}
