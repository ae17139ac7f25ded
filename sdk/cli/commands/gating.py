"""`hook` and `exec`: a gateway in front of a coding agent, a script or a CI step."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from interlock.cli import options
from interlock.cli.output.printing import say
from interlock.cli.output.status import note
from interlock.gateway.hooks import installing
from interlock.gateway.hooks.answering import read_timeout
from interlock.gateway.hooks.executing import NOT_RUN, execute
from interlock.gateway.hooks.programs import PROGRAMS, program_named
from interlock.gateway.remote import Remote
from interlock.gateway.wire import TOKEN_VARIABLE, URL_VARIABLE, Server
from interlock.schemas.errors import InterlockError

_PANEL = "Gate another agent"
commands = options.Commands(_PANEL)
# `entry.py` runs the hooks themselves, before any of this is imported.
hooks = options.Commands(
    name="hook",
    help=f"""Gate a coding agent's tool calls.

    Its settings run `interlock hook {"|".join(PROGRAMS)} --gateway NAME`.

    That also takes --timeout, --url, --token and --token-file.""",
)
commands.add_typer(hooks, rich_help_panel=_PANEL)

GatewayName = Annotated[str, options.named("The gateway's name.", metavar="NAME")]
Url = Annotated[str | None, typer.Option("--url", envvar=URL_VARIABLE, help="The address of `interlock serve`.")]


@hooks.command()
def install(
    cli: Annotated[str, typer.Argument(metavar="CLI", help=f"One of: {', '.join(PROGRAMS)}.")],
    gateway: GatewayName,
    url: Url = None,
    token_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help=f"The hook reads its token here, not in {TOKEN_VARIABLE}."),
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="SECONDS", help="How long a call waits for a person.")] = "600",
    user: Annotated[bool, typer.Option("--user", help="Write your own settings, not this folder's.")] = False,
    file: Annotated[Path | None, typer.Option(help="Write this settings file.")] = None,
    command: Annotated[str | None, typer.Option(help="What starts interlock. Default: this Python.")] = None,
) -> None:
    """Add the hook to a coding agent's settings, keeping what they hold. The token is not written."""
    with options.usage_errors():
        program, seconds = program_named(cli), read_timeout(timeout)
        if user and file:
            raise ValueError("give --user or --file, not both")
        # Without -P, a file in the agent's folder could stand in for one of the hook's modules.
        argv = shlex.split(command or "") or [sys.executable, "-P", "-m", "interlock.cli"]
    argv += ["hook", program.name, f"--gateway={gateway}", f"--timeout={seconds:g}"]
    if url:
        argv.append(f"--url={Server.at(url, 'unused').url.geturl()}")
    if token_file:
        argv.append(f"--token-file={token_file.absolute()}")
    path = file or installing.settings_path(program, user=user)
    is_new = installing.install(program, path, argv, seconds)
    say(f"Wrote the hook to {path}." if is_new else f"{path} already has the hook.")
    if needed := [name for name, given in ((URL_VARIABLE, url), (TOKEN_VARIABLE, token_file)) if not given]:
        say(f"Set {' and '.join(needed)} where {program.name} starts, or every call is blocked.")
    say(program.next_step)


class _NotRunOnMisuse(TyperCommand):
    """The usual 2 could be the command's own status."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", 0):
                error.exit_code = NOT_RUN  # type: ignore[attr-defined]
            raise


@commands.command("exec", cls=_NotRunOnMisuse, context_settings={"allow_interspersed_args": False})
def exec_(
    argv: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="It runs without a shell.")],
    gateway: GatewayName,
    url: Url = None,
    token: Annotated[str | None, typer.Option(help=f"Default: {TOKEN_VARIABLE}.")] = None,
    idempotency_key: Annotated[str | None, options.named("With the same key, the same command runs once.")] = None,
    timeout: Annotated[float | None, options.duration("Withdraw the request after this.")] = None,
) -> None:
    """Run a command once it is approved. Exits with its status, or with 125 if it was not run."""
    try:
        status = execute(Remote(gateway, url=url, token=token), argv, key=idempotency_key, timeout=timeout, tell=note)
    except (InterlockError, ValueError, SystemExit) as error:
        note(f"Not run: {error}")
        status = NOT_RUN
    raise typer.Exit(status)
