"""`doctor`: whether a deployment is fit to serve."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from interlock.broker.stores.workers import WorkerStore
from interlock.broker.transport.durability import fsync_policies, server_infos
from interlock.broker.transport.loop_thread import client_loop
from interlock.broker.transport.topology import SOCKET_TIMEOUT
from interlock.cli import options
from interlock.cli.commands import checkup
from interlock.cli.commands.checkup import Finding
from interlock.cli.connection import connect, locate
from interlock.cli.output.printing import Exit, print_json, say
from interlock.cli.process.loading import load_app
from interlock.cli.process.serving import refuse_contradictions
from interlock.client.async_client import AsyncClient
from interlock.client.counters import read_counters
from interlock.client.key_survey import survey_keys
from interlock.client.probe import probe
from interlock.schemas.errors import ConfigurationError, InterlockError
from interlock.schemas.journal import Chain
from interlock.schemas.text import without_passwords

if TYPE_CHECKING:
    from interlock import App

commands = typer.Typer()
_REQUESTS_TRIED = 10_000
_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


@commands.command(rich_help_panel="Operate")
def doctor(
    app: Annotated[
        str | None,
        typer.Argument(metavar="[MODULE:APP]", envvar="INTERLOCK_APP", help="Check its agents and channels too."),
    ] = None,
    as_json: options.Json = False,
    redis_url: options.RedisUrl = None,
    namespace: options.Namespace = None,
) -> None:
    """Check Redis, workers, pauses, dead letters, keys and Slack. Exits with 1 if there is a problem."""
    loaded = None
    if app is not None:
        loaded = _load(app, redis_url, namespace)
        redis_url, namespace = loaded.client.aio.address.url, loaded.namespace
    findings: list[Finding] = []
    try:
        with connect(redis_url, namespace, None) as client:
            client_loop().run(_examine(client.aio, loaded, app or "MODULE:APP", findings))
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


def _load(path: str, redis_url: str | None, namespace: str | None) -> "App":
    """Finds the app's Redis as a worker would."""
    redis_chosen = bool(redis_url) and redis_url != os.environ.get("REDIS_URL")
    if location := locate(redis_url):
        os.environ["REDIS_URL"] = location.url
    app = load_app(path)
    refuse_contradictions(app, path, redis_chosen=redis_chosen)
    if namespace not in (None, app.namespace):
        raise ConfigurationError(f"{path} has namespace {app.namespace!r}, not {namespace!r}; leave out --namespace")
    return app


async def _examine(client: AsyncClient, app: "App | None", path: str, findings: list[Finding]) -> None:
    connection = client.connection
    workers = await WorkerStore(connection.runner).live()
    for info in await server_infos(connection.runner):
        findings += checkup.check_redis(info)
    findings += checkup.check_fsync(await fsync_policies(connection.runner))
    trouble = await probe(connection, within=SOCKET_TIMEOUT)
    findings.append(checkup.check_writes(trouble))
    counters = await read_counters(connection)
    if workers or trouble is None:  # a heartbeat is a write, so live workers vanish from a Redis that takes none
        findings += checkup.check_workers(workers, counters, set(app.deployment.agents if app else ()), path)
    findings += checkup.check_pauses(await client.tenants.pauses())
    findings.append(checkup.check_dead_letters(counters))
    chain, partitions = Chain.from_environment(), await connection.directory.partitions(None)
    survey = await survey_keys(connection.runner, partitions, connection.vault, chain, requests=_REQUESTS_TRIED)
    takers = [name for name, agent in app.deployment.agents.items() if agent.takes_secrets] if app else []
    findings += checkup.check_keys(connection.vault, chain, survey, takers)
    findings += checkup.check_workers_keys(connection.vault, workers)
    findings += await checkup.check_channels(app.channels if app else {}, workers)
