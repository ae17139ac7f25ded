"""The `interlock` command. Each group of commands is a module with a `commands` Typer, of which only one is loaded.

Those modules import servers and the user's code only inside a command, so that start-up stays quick.
"""

import gc
import io
import os
import sys
from importlib import import_module

import typer

from interlock.cli.output.status import Exit, complain
from interlock.schemas.errors import InterlockError
from interlock.schemas.text import unquoted

# By module, in the order of the help: its commands, and for a group of them the heading above it.
MODULES = {
    "demo": ("demo", None),
    "init": ("init", None),
    "workers": ("worker serve dev slack", None),
    "runs": ("run runs show cancel history fork", None),
    "retry": ("retry", None),
    "decisions": ("pending approve reject answer stats", None),
    "asking": ("ask mcp", None),
    "gating": ("exec hook", None),
    "doctor": ("doctor", None),
    "top": ("top", None),
    "cold_store": ("write-off", None),
    "connect": ("connect", None),
    "audit": ("audit", "Runs"),
    "grants": ("grants", "Requests"),
    "tokens": ("tokens", "Serve an app"),
    "rules": ("rules", "Operate"),
    "tenants": ("tenants", "Operate"),
    "dead_letters": ("dead-letters", "Operate"),
}


def program(wanted: str = "") -> typer.Typer:
    """With all commands, or with those of the module that has the `wanted` one."""
    cli = typer.Typer(
        help="Run AI agents whose risky actions wait for a person.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in [name for name, (commands, _) in MODULES.items() if wanted in commands.split()] or MODULES:
        cli.add_typer(import_module(f"interlock.cli.commands.{module}").commands, rich_help_panel=MODULES[module][1])
    return cli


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
        cli = program(*sys.argv[1:2])
        if not gc.isenabled():  # see entry.py
            gc.freeze()
            gc.enable()
        cli(prog_name="interlock")
    except InterlockError as error:
        complain(error)
        sys.exit(Exit.FAILED)
