"""`doctor`: whether a deployment is fit to serve. Whatever is wrong comes with its fix."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

import typer
from msgspec import Struct

from interlock import App
from interlock.agents.channel import Channel
from interlock.channels.slack import Slack
from interlock.cli import options
from interlock.cli.commands.tenants import describe_pause
from interlock.cli.connection import Where, export_redis_url
from interlock.cli.output.printing import print_json, say
from interlock.cli.output.status import Exit
from interlock.cli.process.serving import load_agreeing
from interlock.client import cold_store, inspection
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import blocking
from interlock.client.cold_store import ColdReport
from interlock.client.counters import Counters, read_counters
from interlock.client.inspection import Growth, Primary, probe
from interlock.client.key_survey import KeySurvey
from interlock.client.tenants import Pause
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.errors import ColdStoreError, ConfigurationError, InterlockError, Trouble
from interlock.schemas.journal import Chain
from interlock.schemas.steps import ANY_AGENT, NOTIFY, Stage
from interlock.schemas.text import without_passwords
from interlock.schemas.vault import Vault
from interlock.schemas.workers import WorkerCard

commands = options.Commands("Operate")
_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}
_NEARLY_FULL = 0.9
_MB = 1 << 20
_MOST_NAMED = 10
_SOON_DAYS = 30
# For a forecast; see docs/performance.md.
_BYTES_A_RUN, _BYTES_A_MOVED_RUN, _ENOUGH_RUNS = 5000, 150, 1000


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


@commands.command()
def doctor(
    where: Where,
    app: Annotated[
        str | None,
        typer.Argument(metavar="[MODULE:APP]", envvar="INTERLOCK_APP", help="Check its agents and channels too."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check Redis, the cold store, workers, pauses, dead letters, keys and Slack. Exits with 1 on a problem."""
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


def _load(path: str, where: Where) -> App:
    """Finds the app's Redis as a worker would."""
    app, namespace = load_agreeing(path, redis_chosen=export_redis_url(where.redis_url)), where.namespace
    if namespace not in (None, app.namespace):
        raise ConfigurationError(f"{path} has namespace {app.namespace!r}, not {namespace!r}; leave out --namespace")
    return app


@blocking
async def _examine(client: AsyncClient, app: "App | None", path: str, findings: list[Finding]) -> None:
    connection = client.connection
    refused, primaries = await inspection.refused_commands(client), await inspection.primaries(client)
    for primary in primaries:
        findings += _check_redis(primary)
    if any(primary.info.get("aof_enabled") for primary in primaries):
        findings += _check_fsync(await inspection.lax_fsync_policies(client))
    if refused:
        findings.append(Finding("commands", "problem", refused.cause, refused.fix))
        return
    findings.append(Finding("commands", "ok", "Redis allows all that Interlock uses"))
    workers = await connection.workers.live()
    trouble = await probe(connection)
    findings.append(_check_writes(trouble))
    counters = await read_counters(connection)
    if workers or trouble is None:  # a heartbeat is a write, so live workers vanish from a Redis that takes none
        findings += _check_workers(workers, counters, set(app.deployment.agents if app else ()), path)
    try:
        findings += _check_cold_store(await cold_store.examine(connection))
        findings.append(_forecast(primaries, await inspection.growth(client), workers))
    except (ColdStoreError, DamagedObjectError) as error:
        findings.append(Finding("cold store", "problem", str(error), "check its address, credentials and space"))
    findings += _check_pauses(await client.tenants.pauses())
    findings.append(_check_dead_letters(counters))
    chain = Chain.from_environment()
    survey = await inspection.try_keys(client, chain)
    takers = [name for name, agent in app.deployment.agents.items() if agent.takes_secrets] if app else []
    findings += _check_keys(connection.vault, chain, survey, takers)
    findings += _check_workers_keys(connection.vault, workers)
    findings += await _check_channels(app.channels if app else {}, workers)


def _check_redis(primary: Primary) -> Iterator[Finding]:
    info = primary.info
    version = f"version {info['redis_version']}"
    if primary.too_old:
        yield Finding("redis", "problem", f"{version} is too old", "upgrade to Redis 7.0 or newer")
    else:
        yield Finding("redis", "ok", version)

    if primary.risks:
        message = f"Redis could lose runs: {' and '.join(primary.risks)}"
        yield Finding("durability", "problem", message, "change that in redis.conf and restart Redis, or at its host")
    elif primary.managed and not info.get("aof_enabled"):
        yield Finding("durability", "ok", "no eviction; that its host keeps the data is taken on trust")
    elif info.get("aof_last_write_status", "ok") != "ok":
        yield Finding("durability", "problem", "Redis cannot write its append-only file", "free space on its disk")
    else:
        yield Finding("durability", "ok", "an append-only file, and no eviction")

    used, most = info["used_memory"], info.get("maxmemory", 0)
    message = f"{used / _MB:,.0f} MB used" + (f" of {most / _MB:,.0f} MB" if most else ", with no maxmemory")
    if most and used >= most * _NEARLY_FULL:
        yield Finding("memory", "problem", f"{message}; all work stops when it is full", "raise maxmemory")
    else:
        yield Finding("memory", "ok", message)


def _check_cold_store(report: ColdReport) -> Iterator[Finding]:
    for failure in report.failures:
        yield Finding("cold store", "problem", f"workers report: {failure}", "check its address, credentials and space")
    for name in report.lost[:_MOST_NAMED]:
        message = f"object {name} is missing or cut short (objects like it: {len(report.lost):,})"
        yield Finding("cold store", "problem", message, f"restore it, or give it up with `interlock write-off {name}`")
    if report.objects and not (report.failures or report.lost):
        message = f"{report.size / _MB:,.0f} MB in {report.objects:,} objects, at {', '.join(report.addresses)}"
        yield Finding("cold store", "ok", message)


def _forecast(primaries: list[Primary], growth: Growth, workers: list[WorkerCard]) -> Finding:
    """If each day brings as many runs as the last, and they are as large as those in Redis."""
    used = sum(each.info["used_memory"] for each in primaries)
    most = sum(each.info.get("maxmemory") or each.info.get("total_system_memory", 0) for each in primaries)
    if not (growth.a_day and most):
        why = "no run has begun in the last day" if most else "Redis does not say how much it may use"
        return Finding("growth", "ok", f"there is no forecast of memory, since {why}")
    data = used - sum(each.info.get("used_memory_startup", 0) for each in primaries) - growth.moved * _BYTES_A_MOVED_RUN
    a_run = max(data / growth.in_redis if growth.in_redis >= _ENOUGH_RUNS else _BYTES_A_RUN, _BYTES_A_MOVED_RUN)
    approving = [each for each in workers if Stage.APPROVAL in each.stages]
    stay = max((each.keeps_runs or math.inf for each in approving), default=math.inf) / 86_400  # days
    room, daily = max(0, most - used), growth.a_day * a_run
    days, to_come = room / daily, max(0, stay * daily - growth.in_redis * a_run)
    if to_come < room:  # what is in Redis levels off, and only what moved runs leave there goes on growing
        leaves = any(each.has_cold_store for each in approving)
        days = (room - to_come) / (growth.a_day * _BYTES_A_MOVED_RUN) if leaves else math.inf
    lasts = (
        "over ten years" if days > 3650 else f"about {days:,.0f} days" if days >= 2 else f"about {days * 24:.0f} hours"
    )
    message = f"at {growth.a_day:,} runs a day, memory lasts {lasts}"
    if days >= _SOON_DAYS:
        return Finding("growth", "ok", message)
    return Finding("growth", "warning", message, "set Retention(cold_store=...), shorten what it keeps, or add memory")


def _check_writes(trouble: Trouble | None) -> Finding:
    if trouble is None:
        return Finding("writes", "ok", "Redis takes them, and any replicas confirm them")
    return Finding("writes", "problem", f"runs are stalled: {trouble.cause}", trouble.fix)


def _check_fsync(lax_policies: list[str]) -> Iterator[Finding]:
    for policy in lax_policies:
        message = f"with `appendfsync {policy}`, a power cut can lose accepted runs and make a tool run twice"
        yield Finding("durability", "warning", message, "set `appendfsync always`")


def _check_workers(workers: list[WorkerCard], counters: Counters, expected: set[str], app: str) -> Iterator[Finding]:
    """An agent that was once deployed matters only while work waits for it."""
    start = f"start `interlock worker {app}`"
    if not workers:
        yield Finding("workers", "problem", "no worker is alive", start)
    served = {(stage, agent) for each in workers for stage in each.stages for agent in (*each.agents, ANY_AGENT)}
    deployed = {agent for each in workers for agent in each.agents}
    for agent in sorted(deployed | expected) if workers else ():
        if missing := [stage for stage in Stage if (stage, agent) not in served]:
            message = f"no worker serves {', '.join(missing)} for agent {agent}"
            yield Finding("workers", "problem", message, f"{start} with --stages {','.join(missing)}")
        else:
            count = sum(agent in each.agents for each in workers)
            yield Finding("workers", "ok", f"every stage of agent {agent} is served (workers: {count})")

    served |= {(NOTIFY, agent) for each in workers if each.channels for agent in (*each.agents, ANY_AGENT)}
    for lane in counters.lanes:
        held_up = lane.waiting + lane.in_flight
        if held_up and lane.stage in (*Stage, NOTIFY) and (lane.stage, lane.agent) not in served:
            message = f"nobody serves {lane.stage} for agent {lane.agent} (steps waiting: {held_up:,})"
            if lane.stage == NOTIFY:
                fix = "start a worker whose app has this agent and its channels, with the approval stage"
            elif lane.agent == ANY_AGENT:
                fix = f"{start} with the approval stage"
            else:
                fix = f"start a worker that has it, or cancel the runs in `interlock runs --agent {lane.agent}`"
            yield Finding("queues", "problem", message, fix)


def _check_pauses(pauses: list[Pause]) -> Iterator[Finding]:
    for tenant, tool in pauses:
        arguments = [*(["--tool", tool] if tool else []), *(["--"] if tenant.startswith("-") else []), tenant]
        fix = f"interlock tenants unpause {shlex.join(arguments)}"
        yield Finding("pauses", "warning", f"{describe_pause(tenant, tool)} is paused", fix)
    if not pauses:
        yield Finding("pauses", "ok", "none")


def _check_dead_letters(counters: Counters) -> Finding:
    if count := sum(lane.dead_letters for lane in counters.lanes):
        fix = "see why with `interlock dead-letters list`, then retry or drop them"
        return Finding("dead letters", "problem", f"{count:,} given up", fix)
    return Finding("dead letters", "ok", "none")


def _check_keys(vault: Vault, chain: Chain, survey: KeySurvey, takers: list[str]) -> Iterator[Finding]:
    """`takers` are the app's agents that have a tool with a secret."""
    for check, variable, is_set, risk, needing in (
        ("secret key", "INTERLOCK_SECRET_KEY", vault.keyed, "credentials cannot be asked for or given", survey.locked),
        ("audit key", "INTERLOCK_AUDIT_KEY", chain.keyed, "the audit trail could be rewritten", survey.unverifiable),
    ):
        if needing:
            message = f"no key here fits {needing[0]} (runs found like it: {len(needing):,})"
            yield Finding(check, "problem", message, f"put the key that wrote it in {variable} or {variable}_FALLBACKS")
        elif is_set:
            yield Finding(check, "ok", f"{variable} is set here, and the keys fit the stored runs that were tried")
        else:
            fix = "set it to the output of `openssl rand -hex 32`, the same everywhere"
            needed = check == "secret key" and takers
            risk = f"no worker for agent {takers[0]} can start" if needed else risk
            yield Finding(check, "problem" if needed else "warning", f"{variable} is not set here, so {risk}", fix)


def _check_workers_keys(vault: Vault, workers: list[WorkerCard]) -> Iterator[Finding]:
    lacking = [each for each in workers if each.secret_keys and vault.keyed and vault.name not in each.secret_keys]
    if lacking:
        message = f"worker {lacking[0].id} cannot open what is encrypted here (workers like it: {len(lacking)})"
        yield Finding("secret key", "problem", message, "give workers and clients the same keys")


async def _check_channels(channels: Mapping[str, Channel], workers: list[WorkerCard]) -> list[Finding]:
    findings = []
    for name, channel in channels.items():
        try:
            channel.check()
            findings.append(await _ask_slack(channel) or Finding(name, "ok", "its settings are complete"))
        except ConfigurationError as error:
            findings.append(Finding(name, "problem", "a setting is missing or wrong", str(error)))
        approving = [each for each in workers if Stage.APPROVAL in each.stages]
        if approving and not any(name in each.channels for each in approving):
            findings.append(Finding(name, "problem", "no live worker has this channel", "restart the workers"))
    return findings


async def _ask_slack(channel: Channel) -> Finding | None:
    if not isinstance(channel, Slack):
        return None
    from interlock.channels.slack.workspace import REFUSED_TOKEN, SlackError

    try:
        return Finding(channel.name, "ok", f"Slack takes the bot token, for workspace {await channel.verify()}")
    except SlackError as error:
        if error.reason in REFUSED_TOKEN:
            fix = "set SLACK_BOT_TOKEN to the Bot User OAuth Token under OAuth & Permissions"
        else:
            fix = "check that this machine reaches Slack, and SLACK_API_URL if it is set"
        return Finding(channel.name, "problem", str(error), fix)
