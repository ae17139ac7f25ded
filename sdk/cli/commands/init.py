"""`init`: a small working project to start from."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from interlock.cli.output.printing import note, say
from interlock.schemas.errors import ConfigurationError

commands = typer.Typer()

_FILES = ("myapp.py", "test_myapp.py", "Procfile", ".env.example", ".gitignore")


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Made if it is missing.")] = Path(),
) -> None:
    """Write a small working project. Files that exist are left as they are."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        kept = [name for name in _FILES if not _create(folder / name)]
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigurationError(f"cannot write a project in {folder}: {reason}") from None
    for name in _FILES:
        say(f"kept {folder / name}, which exists" if name in kept else f"wrote {folder / name}")
    if ".gitignore" in kept:
        note("Check that your .gitignore lists .env, which will hold keys.")
    note("Next:")
    if not folder.samefile("."):
        note(f"  cd {shlex.quote(str(folder))}")
    note("  interlock dev myapp:app")
    note('  interlock run ops "billing is stuck"    # in another terminal, in the same folder')


def _create(path: Path) -> bool:
    """False if something is there already, even a broken link."""
    template = files("interlock.cli") / "starter" / f"{path.name.lstrip('.')}.txt"
    content = template.read_bytes()
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
