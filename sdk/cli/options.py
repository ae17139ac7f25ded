"""Options and arguments that several commands share, alone or as a dataclass that a command takes as one parameter."""

import getpass
import inspect
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from typing import Annotated, Any

import typer

from interlock.schemas.scope import check_name, checked_person


def checked_by(check: Callable[[str], object]) -> Callable[[str | None], str | None]:
    """A callback that trims what was typed, and turns the check's `ValueError` into a usage error."""

    def callback(typed: str | None) -> str | None:
        if typed is None:
            return None
        with usage_errors():
            check(typed.strip())
        return typed.strip()

    return callback


@contextmanager
def usage_errors(hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=hint) from None


# For a name or key, such as that of a tenant, user or session.
name = checked_by(partial(check_name, "it"))


def person(typed: str | None) -> str:
    """`--by`, or else the login name."""
    with usage_errors("--by"):
        return checked_person("it", os_user() if typed is None else typed)


def seconds(typed: float | None) -> float | None:
    if typed is not None and not 0 < typed < math.inf:
        raise typer.BadParameter("give a number of seconds above zero")
    return typed


def duration(help: str, callback: Callable[..., float | None] = seconds, **settings: Any) -> Any:
    return typer.Option(metavar="SECONDS", help=help, callback=callback, **settings)


def named(help: str, **settings: Any) -> Any:
    return typer.Option(callback=name, help=help, **settings)


def _connection(envvar: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(envvar=envvar, metavar=metavar, help=help, rich_help_panel="Connection", **settings)


def piped_text() -> str:
    """Raises `UnicodeDecodeError`."""
    return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"uid-{os.getuid()}"


RedisUrl = Annotated[
    str | None, _connection("REDIS_URL", "URL", "Default: the Redis that `interlock dev` keeps in this folder.")
]
Namespace = Annotated[
    str | None,
    _connection("INTERLOCK_NAMESPACE", "NAME", "The app's namespace, if it is not `interlock`.", callback=name),
]
TenantName = Annotated[
    str | None, _connection("INTERLOCK_TENANT", "NAME", "Act inside this tenant only.", callback=name)
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", min=1, help="List at most this many.")]
After = Annotated[str | None, typer.Option(metavar="ID", help="Go on after this id, the last of the page before.")]
LOGIN: Any = None  # the default of `--by`, which its callback turns into the login name
By = Annotated[
    str,
    typer.Option(envvar="INTERLOCK_BY", metavar="NAME", callback=person, help="Who acts. Default: your login name."),
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run id, from `interlock runs`.")]
RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="A request id, from `interlock pending`.")]
AppPath = Annotated[
    str, typer.Argument(metavar="MODULE:APP", envvar="INTERLOCK_APP", help="Where the App is, such as myapp:app.")
]


@dataclass(frozen=True)
class Acting:
    """The options of a command that a worker carries out."""

    by: By = LOGIN
    timeout: Annotated[float, duration("How long to wait for a worker.")] = 10.0
    as_json: Json = False


class Commands(typer.Typer):
    """Their commands may take a dataclass of options. `panel` is the heading under which the help lists them."""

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
