"""Importing the App that MODULE:APP names."""

import importlib
import os
import sys
import traceback
from types import ModuleType

from interlock import Agent, App
from interlock.schemas.errors import ConfigurationError


def load_app(path: str) -> App:
    typed_module, _, attribute = (part.strip() for part in path.partition(":"))
    # Shell completion gives ./pkg/myapp.py where pkg.myapp is meant.
    module_name = typed_module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not attribute or not all(module_name.split(".")):
        raise ConfigurationError(f"{path!r} is not MODULE:APP; for `app = App(...)` in ./myapp.py, write myapp:app")
    module = _import(module_name)
    found = getattr(module, attribute, None)
    if isinstance(found, App):
        return found
    apps = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, App)]
    agents = attribute if isinstance(found, Agent) else "your_agent"
    fix = f"use {' or '.join(apps)}" if apps else f"add `app = App([{agents}])` to it and use {module_name}:app"
    if hasattr(module, attribute):
        raise ConfigurationError(f"{module_name}:{attribute} is of type {type(found).__name__}, not App; {fix}")
    raise ConfigurationError(f"module {module_name} has no {attribute!r}; {fix}")


def _import(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigurationError(
                f"no module named {name!r} in {os.getcwd()} or among the installed packages; "
                "check MODULE:APP, or start from the folder that holds it"
            ) from None
        raise ConfigurationError(
            f"importing {name} raised {type(error).__name__}: {error}{_place(error)}; "
            f'`python -c "import {name}"` shows the traceback'
        ) from None


def _place(error: BaseException) -> str:
    """The innermost line that was running at the top level of a module: the user's statement, as a rule."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({os.path.relpath(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
