"""`rules apply`, `test`, `replay`, `show`, `history` and `rollback`."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from interlock.agents.rules.file import read_rules
from interlock.channels.view.narration import excerpt
from interlock.channels.view.text import literal, one_line
from interlock.cli import options
from interlock.cli.commands.asking import until_signalled
from interlock.cli.connection import Where
from interlock.cli.output.printing import long_table, present, print_json, say, short_time, table
from interlock.cli.output.status import Exit, complain, note
from interlock.client.rules import AsyncRules
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.limits import MAX_RULES_BYTES
from interlock.schemas.rules import RulesVersion

commands = options.Commands(name="rules", help="Deny calls, or have them approved, without a deploy.")

File = Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="Rules in YAML; - for standard input.")]
Tenant = Annotated[
    str | None,
    options.named("That tenant's rules, and not the namespace's.", envvar="INTERLOCK_TENANT", metavar="NAME"),
]


@dataclass(frozen=True)
class Changing:
    tenant: Tenant = None
    by: options.By = options.LOGIN
    timeout: Annotated[float | None, options.duration("Withdraw a request for approval after this.")] = None
    as_json: options.Json = False


@commands.command()
def apply(file: File, where: Where, how: Changing) -> None:
    """Run the file's tests, and put it in force."""
    source = _read(file)
    _change(where, how, lambda rules: partial(rules.apply, source))


@commands.command()
def test(file: File, tenant: Tenant = None) -> None:
    """Check the file and run its tests. Needs no Redis."""
    draft = read_rules(_read(file), tenant=tenant)
    failures = draft.failures()
    for failure in failures:
        complain(failure)
    say(f"Rules: {len(draft.rules)}. Tests passed: {len(draft.cases) - len(failures)} of {len(draft.cases)}.")
    raise typer.Exit(Exit.FAILED if failures else Exit.OK)


@commands.command()
def replay(
    file: File,
    where: Where,
    tenant: Tenant = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest runs to read.")] = 1000,
    as_json: options.Json = False,
) -> None:
    """List the past calls that the file would have decided otherwise."""
    with where.connect() as client:
        found = client.rules.replay(_read(file), tenant=tenant, limit=limit)
    if as_json:
        print_json(found)
        return
    rows = [
        (
            each.run_id,
            short_time(each.at),
            each.was,
            each.would,
            ", ".join(f"{rule} ({why})" if why else rule for rule, why in each.rules.items()),
            excerpt(f"{each.tool} {literal(each.arguments)}"),
        )
        for each in found.differences
    ]
    if rows:
        print(long_table("RUN AT WAS WOULD RULES CALL", rows))
    dropped = f" {found.unreadable:,} more have lost their arguments to retention." if found.unreadable else ""
    say(f"{len(rows):,} of {found.calls:,} calls in {found.runs:,} runs would be decided otherwise.{dropped}")


@commands.command()
def show(
    where: Where,
    version: Annotated[int | None, typer.Argument(min=1, help="Default: the one in force.")] = None,
    tenant: Tenant = None,
    as_json: options.Json = False,
) -> None:
    """Print the rules as they were applied."""
    with where.connect() as client:
        found = client.rules.get(version, tenant=tenant)
    if found is None:
        raise StateError(
            f"there is no version {version}" if version else "no rules have been applied", code=ErrorCode.INVALID_RULES
        )
    if as_json:
        print_json(found)
        return
    note(f"version {found.version}, {_origin(found)}")
    print("\n".join(line if line.isprintable() else one_line(line) for line in found.text.split("\n")), end="")


@commands.command()
def history(where: Where, tenant: Tenant = None, limit: options.Limit = 20, as_json: options.Json = False) -> None:
    """List who changed the rules, and which rules, newest first."""
    with where.connect() as client:
        versions = client.rules.history(tenant=tenant, limit=limit)
    rows = ((str(each.version), short_time(each.at), _origin(each), _changes(each)) for each in versions)
    present(
        versions, table("VERSION AT WHO WHAT", rows) if versions else "No rules have been applied.", as_json=as_json
    )


@commands.command()
def rollback(
    where: Where,
    how: Changing,
    version: Annotated[int | None, typer.Argument(min=0, help="Default: the one before. 0 is no rules.")] = None,
) -> None:
    """Apply an earlier version again, as a new one."""
    _change(where, how, lambda rules: partial(rules.rollback, version))


def _read(file: typer.FileBinaryRead) -> bytes:
    return file.read(MAX_RULES_BYTES + 1)


def _change(
    where: Where, how: Changing, method: Callable[[AsyncRules], Callable[..., Coroutine[Any, Any, RulesVersion]]]
) -> None:
    def on_ask(run_id: str) -> None:
        note(f"the rules are protected; waiting for approval in {run_id}; Ctrl-C withdraws the request")

    with where.connect() as client:
        changing = method(client.aio.rules)(by=how.by, tenant=how.tenant, timeout=how.timeout, on_ask=on_ask)
        new = asyncio.run(until_signalled(client.aio, changing))
    present(new, f"Version {new.version} is in force, {_origin(new)}: {_changes(new)}.", as_json=how.as_json)


def _origin(version: RulesVersion) -> str:
    how = "applied" if version.restores is None else f"rolled back to {version.restores}"
    return f"{how} by {version.by}" + (f", approved by {', '.join(version.approved_by)}" if version.approved_by else "")


def _changes(version: RulesVersion) -> str:
    changes = {"added": version.added, "changed": version.changed, "removed": version.removed}
    return (
        excerpt("; ".join(f"{how} {', '.join(names)}" for how, names in changes.items() if names)) or "the same rules"
    )
