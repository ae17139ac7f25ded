"""`init`: a small working project to start from."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from interlock.cli.output.printing import say
from interlock.cli.output.status import note
from interlock.schemas.errors import ConfigurationError

commands = typer.Typer()

_FILES = ("myapp.py", "test_myapp.py", "Procfile", ".env.example", ".gitignore")
_GATEWAY_COMMANDS = (
    "interlock rules apply rules.yaml",
    "export INTERLOCK_URL=http://127.0.0.1:8000",
    "export INTERLOCK_TOKEN=$(interlock tokens create agent --rights call --only gate)",
    "interlock exec --gateway gate -- echo approved",
    "interlock hook install claude --gateway gate    # or codex, gemini, cursor",
)


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Made if it is missing.")] = Path(),
    gateway: Annotated[bool, typer.Option("--gateway", help="A gateway for an agent that you have already.")] = False,
) -> None:
    """Write a small working project. Files that exist are left as they are."""
    templates = {name: name.lstrip(".") for name in _FILES}
    if gateway:
        templates |= {name: f"gateway.{name.lstrip('.')}" for name in ("myapp.py", "rules.yaml", ".env.example")}
        del templates["test_myapp.py"]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        kept = [name for name, template in templates.items() if not _create(folder / name, template)]
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigurationError(f"cannot write a project in {folder}: {reason}") from None
    for name in templates:
        say(f"kept {folder / name}, which exists" if name in kept else f"wrote {folder / name}")
    if ".gitignore" in kept:
        note("Check that your .gitignore lists .env, which will hold keys.")
    note("Next:")
    if not folder.samefile("."):
        note(f"  cd {shlex.quote(str(folder))}")
    note("  interlock dev myapp:app")
    note("and in another terminal, in the same folder:")
    for command in _GATEWAY_COMMANDS if gateway else ['interlock run ops "billing is stuck"']:
        note(f"  {command}")


def _create(path: Path, template: str) -> bool:
    """False if something is there already, even a broken link."""
    content = (files("interlock.cli") / "starter" / f"{template}.txt").read_bytes()
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
