"""`doctor`: whether a deployment is fit to serve."""

from typing import TYPE_CHECKING, Annotated

import typer

from interlock.cli import options
from interlock.cli.commands import checkup
from interlock.cli.commands.checkup import Finding
from interlock.cli.connection import Where, export_redis_url
from interlock.cli.option_groups import Commands
from interlock.cli.output.printing import Exit, print_json, say
from interlock.cli.process.serving import load_agreeing
from interlock.client import inspection
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import blocking
from interlock.client.counters import read_counters
from interlock.client.probe import probe
from interlock.schemas.errors import ConfigurationError, InterlockError
from interlock.schemas.journal import Chain
from interlock.schemas.text import without_passwords

if TYPE_CHECKING:
    from interlock import App

commands = Commands("Operate")
_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


@commands.command()
def doctor(
    where: Where,
    app: Annotated[
        str | None,
        typer.Argument(metavar="[MODULE:APP]", envvar="INTERLOCK_APP", help="Check its agents and channels too."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check Redis, workers, pauses, dead letters, keys and Slack. Exits with 1 if there is a problem."""
    loaded = None if app is None else _load(app, where)
    if loaded is not None:
        where = Where(loaded.client.aio.address.url, loaded.namespace)
    findings: list[Finding] = []
    try:
        with where.connect() as client:
            _examine(client, loaded, app or "MODULE:APP", findings)
    except InterlockError as error:
        findings.append(Finding("connection", "problem", "the checks could not finish", without_passwords(str(error))))
    problems = sum(finding.status == "problem" for finding in findings)
    if as_json:
        print_json({"ok": not problems, "findings": findings})
    else:
        for finding in findings:
            say(f"{finding.status:8} {finding.check}: {finding.message}", _STYLES[finding.status])
            if finding.fix:
                say(f"{'':8} fix: {finding.fix}")
        if app is None:
            say("Give MODULE:APP to check its agents and channels, such as Slack, too.", "dim")
    raise typer.Exit(Exit.FAILED if problems else Exit.OK)


def _load(path: str, where: Where) -> "App":
    """Finds the app's Redis as a worker would."""
    app, namespace = load_agreeing(path, redis_chosen=export_redis_url(where.redis_url)), where.namespace
    if namespace not in (None, app.namespace):
        raise ConfigurationError(f"{path} has namespace {app.namespace!r}, not {namespace!r}; leave out --namespace")
    return app


@blocking
async def _examine(client: AsyncClient, app: "App | None", path: str, findings: list[Finding]) -> None:
    connection = client.connection
    workers = await inspection.live_workers(client)
    for primary in await inspection.primaries(client):
        findings += checkup.check_redis(primary)
    findings += checkup.check_fsync(await inspection.lax_fsync_policies(client))
    trouble = await probe(connection)
    findings.append(checkup.check_writes(trouble))
    counters = await read_counters(connection)
    if workers or trouble is None:  # a heartbeat is a write, so live workers vanish from a Redis that takes none
        findings += checkup.check_workers(workers, counters, set(app.deployment.agents if app else ()), path)
    findings += checkup.check_pauses(await client.tenants.pauses())
    findings.append(checkup.check_dead_letters(counters))
    chain = Chain.from_environment()
    survey = await inspection.try_keys(client, chain)
    takers = [name for name, agent in app.deployment.agents.items() if agent.takes_secrets] if app else []
    findings += checkup.check_keys(connection.vault, chain, survey, takers)
    findings += checkup.check_workers_keys(connection.vault, workers)
    findings += await checkup.check_channels(app.channels if app else {}, workers)
