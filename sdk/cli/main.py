"""The `interlock` command. Each group of commands is a module with a `commands` Typer, added here.

Those modules import model SDKs, servers and the user's code only inside a command, so that start-up stays quick.
"""

import io
import os
import sys

import typer

from interlock.cli.commands import (
    asking,
    audit,
    cold_store,
    connect,
    dead_letters,
    decisions,
    demo,
    doctor,
    gating,
    grants,
    init,
    retry,
    rules,
    runs,
    tenants,
    tokens,
    top,
    workers,
)
from interlock.cli.output.printing import Exit, complain
from interlock.schemas.errors import InterlockError
from interlock.schemas.text import unquoted

cli = typer.Typer(
    help="Run AI agents whose risky actions wait for a person.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# The help lists them in this order.
for module in (demo, init, workers, runs, retry, decisions, asking, gating, doctor, top, cold_store):
    cli.add_typer(module.commands)
cli.add_typer(connect.commands)
cli.add_typer(audit.commands, rich_help_panel="Runs")
cli.add_typer(grants.commands, rich_help_panel="Requests")
cli.add_typer(tokens.commands, rich_help_panel="Serve an app")
cli.add_typer(rules.commands, rich_help_panel="Operate")
cli.add_typer(tenants.commands, rich_help_panel="Operate")
cli.add_typer(dead_letters.commands, rich_help_panel="Operate")


def _unquote_settings() -> None:
    """Typer reads the environment itself. Keys are left to `schemas/keyring.py`, which needs both spellings."""
    for name, value in os.environ.items():
        if name in ("REDIS_URL", "PORT") or (name.startswith("INTERLOCK_") and "_KEY" not in name):
            os.environ[name] = unquoted(value)


def main() -> None:
    _unquote_settings()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="interlock")
    except InterlockError as error:
        complain(error)
        sys.exit(Exit.FAILED)
