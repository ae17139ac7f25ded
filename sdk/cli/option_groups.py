"""Lets a command take a dataclass of options as one parameter, so that options which go together are listed once."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import typer


class Commands(typer.Typer):
    """`panel` is the heading under which the help lists these commands."""

    def __init__(self, panel: str | None = None, **settings: Any) -> None:
        super().__init__(no_args_is_help=True, **settings)
        self._panel = panel

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Callable[..., None]], Any]:
        register = super().command(name, rich_help_panel=self._panel, **settings)
        return lambda function: register(_flattened(function))


def _flattened(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function)
    def command(**given: Any) -> None:
        _call(function, given)

    parameters = list(_options_of(function))
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _options_of(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """Its own first, so that the help starts with what is particular to the command."""
    for each in sorted(inspect.signature(target).parameters.values(), key=_is_group):
        yield from _options_of(each.annotation) if _is_group(each) else [each.replace(kind=each.KEYWORD_ONLY)]


def _call(target: Callable[..., Any], given: dict[str, Any]) -> Any:
    wanted = inspect.signature(target).parameters.items()
    return target(**{name: _call(each.annotation, given) if _is_group(each) else given[name] for name, each in wanted})


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)
