"""Options and arguments that several commands share."""

import getpass
import math
import os
from typing import Annotated

import typer

from interlock.schemas.person import checked_person
from interlock.schemas.scope import check_name

_WHERE = "Connection"


def name(typed: str | None) -> str | None:
    """Checks a name or key, such as that of a tenant, user or session."""
    if typed is None:
        return None
    try:
        check_name("it", typed.strip())
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return typed.strip()


def person(typed: str | None) -> str | None:
    try:
        return None if typed is None else checked_person("it", typed)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--by") from None


def acting(by: str | None) -> str:
    """`--by`, or else the login name."""
    return str(by or person(os_user()))


def seconds(typed: float | None) -> float | None:
    if typed is not None and not 0 < typed < math.inf:
        raise typer.BadParameter("give a number of seconds above zero")
    return typed


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"uid-{os.getuid()}"


RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis-url",
        envvar="REDIS_URL",
        metavar="URL",
        help="Default: the Redis that `interlock dev` keeps in this folder.",
        rich_help_panel=_WHERE,
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        envvar="INTERLOCK_NAMESPACE",
        metavar="NAME",
        callback=name,
        help="The app's namespace, if it is not `interlock`.",
        rich_help_panel=_WHERE,
    ),
]
TenantName = Annotated[
    str | None,
    typer.Option(
        "--tenant",
        envvar="INTERLOCK_TENANT",
        metavar="NAME",
        callback=name,
        help="Act inside this tenant only.",
        rich_help_panel=_WHERE,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", min=1, help="List at most this many.")]
By = Annotated[
    str | None,
    typer.Option(
        "--by", envvar="INTERLOCK_BY", metavar="NAME", callback=person, help="Who acts. Default: your login name."
    ),
]
WorkerTimeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", callback=seconds, help="How long to wait for a worker.")
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run id, from `interlock runs`.")]
RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="A request id, from `interlock pending`.")]
AppPath = Annotated[
    str, typer.Argument(metavar="MODULE:APP", envvar="INTERLOCK_APP", help="Where the App is, such as myapp:app.")
]
