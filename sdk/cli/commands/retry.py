"""`retry`."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import typer

from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.output.printing import print_json, say, short_time
from interlock.cli.output.status import Exit, note
from interlock.client.blocking import Client
from interlock.schemas.durations import read_duration
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.run import RunStatus

commands = options.Commands("Runs")


def _moment(typed: str) -> float:
    with suppress(ValueError):
        return time.time() - read_duration(typed)
    try:
        return datetime.fromisoformat(typed.strip()).timestamp()
    except ValueError:
        raise typer.BadParameter("give an age such as 90m, 2h or 1d, or a time such as '2026-03-01 14:30'") from None


@dataclass(frozen=True)
class Failures:
    """Selects failed runs."""

    agent: Annotated[str | None, options.named("Only this agent's runs.")] = None
    code: Annotated[
        ErrorCode | None,
        typer.Option("--code", metavar="CODE", case_sensitive=False, help="Only this error, such as model_error."),
    ] = None
    since: Annotated[
        float | None, typer.Option(metavar="WHEN", parser=_moment, help="Only failures since 2h ago, or a local time.")
    ] = None

    def find(self, client: Client) -> dict[str, str]:
        """Each run's id and a description. Oldest first, which keeps a session's messages in their order."""
        return {
            run.run_id: f" ({run.agent}, {run.error.code} at {short_time(run.updated_at)})"
            for run in reversed(client.runs(status=RunStatus.FAILED, agent=self.agent, limit=None))
            if run.error and self.code in (None, run.error.code) and run.updated_at >= (self.since or 0)
            if run.parent_run_id is None
        }


@commands.command()
def retry(
    where: Within,
    failures: Failures,
    run_ids: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="Default: the failed runs that the options select.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Retry the selected runs, and not only show them.")] = False,
    by: options.By = options.LOGIN,
    as_json: options.Json = False,
) -> None:
    """Let failed runs go on from their last record. No finished call runs again."""
    if run_ids and failures != Failures():
        raise typer.BadParameter("give either run ids, or --agent, --code and --since", param_hint="RUN")
    dry_run = not (run_ids or yes)
    reports: list[dict[str, Any]] = []
    with where.connect() as client:
        for run_id, described in (dict.fromkeys(run_ids, "") if run_ids else failures.find(client)).items():
            refusal = _refusal(client, run_id, by, dry_run)
            reports.append({"run_id": run_id, "retried": not (refusal or dry_run), "refusal": refusal})
            if not as_json:
                verb = "skipped" if refusal else "would retry" if dry_run else "retried"
                say(f"{verb} {run_id}{described}" + (f": {refusal['message']}" if refusal else ""))
    if as_json:
        print_json(reports)
    able = sum(report["refusal"] is None for report in reports)
    if not reports:
        note("no failed run matches")
    elif dry_run and able:
        note(f"nothing was retried; add --yes to retry {able:,} of {len(reports):,}")
        raise typer.Exit(Exit.USAGE)
    elif able < len(reports):
        raise typer.Exit(Exit.FAILED)


def _refusal(client: Client, run_id: str, by: str, dry_run: bool) -> dict[str, str] | None:
    try:
        client.retry(run_id, by=by, dry_run=dry_run)
    except StateError as error:
        return {"code": error.code, "message": str(error)}
    return None
