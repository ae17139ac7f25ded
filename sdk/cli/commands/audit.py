"""`audit export` and `audit verify`."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from interlock.channels.terminal import local_time
from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.output.printing import print_json, say
from interlock.cli.output.status import Exit, complain, note
from interlock.cli.process.lifetime import Shutdown
from interlock.cli.process.logs import Level, Logs
from interlock.schemas.audit import TRAILER, Line, Verifier
from interlock.schemas.errors import ConfigurationError

commands = options.Commands(name="audit", help="Export the audit trail, and verify an export.")


@commands.command()
def export(
    where: Within,
    run_ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Default: every run.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on writing new records until stopped.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file. Default: standard output.")
    ] = None,
) -> None:
    """Write the audit trail as JSON Lines."""
    Logs(Level.WARNING).start()
    shutdown = Shutdown() if follow else None
    with where.connect() as client:
        follow_while = None if shutdown is None else lambda: not shutdown.requested
        lines = client.export_audit(*run_ids or (), follow_while=follow_while)
        first = next(lines)  # an unknown run or a silent Redis leaves no empty file behind
        try:
            with _destination(output) as file:
                _write(chain([first], lines), file, warn=len(run_ids or ()) != 1)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise ConfigurationError(f"cannot write {output or 'the export'} ({error.strerror})") from None


@commands.command()
def verify(
    file: Annotated[
        typer.FileText,
        typer.Argument(metavar="FILE", encoding="utf-8-sig", help="An export; - reads standard input."),
    ],
    as_json: options.Json = False,
) -> None:
    """Check an export. Needs no Redis; a keyed export needs INTERLOCK_AUDIT_KEY."""
    verifier = Verifier()
    try:
        for number, text in enumerate(file, 1):
            if text.strip():
                _read(verifier, text, f"line {number}")
    except UnicodeDecodeError as error:
        raise ConfigurationError(f"{file.name} is not UTF-8 text ({error.reason})") from None
    problems = verifier.conclude()
    trailer, runs = verifier.trailer, len(verifier.tips)
    if as_json:
        counts = {"records": verifier.records, "runs": runs, "keyed": verifier.chain.keyed}
        print_json({"problems": problems, **counts, "final": trailer is not None and trailer.final})
    elif problems or trailer is None:
        for problem in problems:
            complain(problem)
    else:
        how = "keyed" if verifier.chain.keyed else "not keyed"
        say(f"whole: {verifier.records} records of {runs} run{'s' * (runs != 1)}, {how}", "green")
        if not trailer.final:
            note(f"this feed has no final trailer: it says nothing of the time after {local_time(trailer.at / 1000)}")
    if problems:
        raise typer.Exit(Exit.FAILED)


def _destination(output: Path | None) -> AbstractContextManager[TextIO]:
    # Never over an older export, which may be the only copy of its records.
    return nullcontext(sys.stdout) if output is None or output == Path("-") else output.open("x", encoding="utf-8")


def _write(lines: Iterator[Line], file: TextIO, *, warn: bool) -> None:
    for line in lines:
        file.write(json.dumps(line) + "\n")
        if line["kind"] == TRAILER:
            file.flush()
            if warn and not line["keyed"] and any(head["seal"] for head in line["heads"].values()):
                note("warning: these runs are keyed; without INTERLOCK_AUDIT_KEY here, this export will not verify")
                warn = False


def _read(verifier: Verifier, text: str, place: str) -> None:
    try:
        line = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        verifier.problems.append(f"{place}: not a whole JSON record ({error})")
    else:
        verifier.read(line, place)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Line:
    """Of a field given twice, a reader might believe the one that was not checked."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a field appears twice")
    return fields
