"""Importing the libraries that only some users need."""

import importlib
from types import ModuleType

from interlock.schemas.errors import ConfigurationError


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{needed_by} needs the {error.name} package: run pip install '.[{extra}]' in a clone of Interlock"
        ) from error
