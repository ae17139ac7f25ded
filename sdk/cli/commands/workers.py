"""`worker`, `serve`, `dev` and `slack`: the commands that serve an app."""

import asyncio
import logging
import os
from typing import Annotated

import typer

from interlock.channels.slack import Slack
from interlock.cli import options
from interlock.cli.connection import export_redis_url
from interlock.cli.output.status import note
from interlock.cli.process import data_folder
from interlock.cli.process.data_folder import DataFolder
from interlock.cli.process.lifetime import Shutdown, run_then_exit
from interlock.cli.process.loading import load_app
from interlock.cli.process.logs import Logs
from interlock.cli.process.serving import LOOPBACK, STAGES, WATCH_INTERVAL, Pace, WorkerSettings, load_agreeing, serve
from interlock.cli.process.supervisor import supervise
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.public_url import public_url
from interlock.schemas.scope import DEFAULT_TENANT

log = logging.getLogger("interlock.http")

commands = options.Commands("Serve an app")


Port = Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="The HTTP port; 0 takes a free one.")]
MetricsPort = Annotated[
    int | None,
    typer.Option(
        envvar="INTERLOCK_METRICS_PORT", min=0, max=65535, help="Also serve /metrics here, on loopback, with no token."
    ),
]
_LISTENER_INTERVAL = 0.2


@commands.command()
def worker(
    app: options.AppPath,
    pace: Pace,
    logs: Logs,
    processes: Annotated[int, typer.Option(envvar="INTERLOCK_PROCESSES", min=1, help="Worker processes.")] = 1,
    stages: Annotated[
        list[str] | None,
        typer.Option(envvar="INTERLOCK_STAGES", metavar="LIST", help=f"Serve only some of {','.join(STAGES)}."),
    ] = None,
    ephemeral: Annotated[
        bool,
        typer.Option("--ephemeral", envvar="INTERLOCK_EPHEMERAL", help="Accept a Redis that may lose data, for tests."),
    ] = False,
    redis_url: options.RedisUrl = None,
) -> None:
    """Serve an app's agents from Redis."""
    served = _parse_stages(stages) if stages else None
    chosen = export_redis_url(redis_url)
    settings = WorkerSettings(app=app, stages=served, pace=pace, ephemeral=ephemeral, logs=logs, redis_chosen=chosen)
    logs.start()
    if processes > 1:
        run_then_exit(lambda: supervise(settings, processes))
    run_then_exit(lambda: _serve_here(settings))


@commands.command("serve")
def serve_http(
    app: options.AppPath,
    logs: Logs,
    host: Annotated[str, options.named("The address to listen on.", envvar="INTERLOCK_HOST")] = LOOPBACK,
    port: Port = 8000,
    metrics_port: MetricsPort = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """Serve an app's HTTP API, its inbox and Slack's requests. Workers run separately."""
    redis_chosen = export_redis_url(redis_url)
    logs.start()
    run_then_exit(lambda: _serve_http(app, host, port, metrics_port, redis_chosen))


@commands.command()
def dev(
    app: options.AppPath,
    pace: Pace,
    logs: Logs,
    port: Annotated[
        int | None, typer.Option(envvar="PORT", min=0, max=65535, help="By default a free one, or with a gateway 8000.")
    ] = None,
    metrics_port: MetricsPort = None,
    tenant: Annotated[str | None, options.named("The tenant of the sign-in link.", envvar="INTERLOCK_TENANT")] = None,
) -> None:
    """Serve an app on a durable Redis of its own, kept in ./.interlock."""
    settings = WorkerSettings(app=app, pace=pace, logs=logs, redis_chosen=True)
    logs.start()
    run_then_exit(lambda: _serve_with_local_redis(settings, port, metrics_port, tenant or DEFAULT_TENANT))


def _serve_here(settings: WorkerSettings) -> None:
    shutdown = Shutdown()
    serve(settings.load(), settings, shutdown)


def _serve_http(path: str, host: str, port: int, metrics_port: int | None, redis_chosen: bool) -> None:
    from interlock.cli.process.web_server import WebServer

    shutdown = Shutdown()
    web = WebServer(load_agreeing(path, redis_chosen=redis_chosen), host, port, metrics_port)
    with web.running():
        if web.metrics_url:
            log.info("metrics are at %s", web.metrics_url)
        log.info("server ready: %s", web.url)
        while not shutdown.wait(WATCH_INTERVAL):
            web.check()
    log.info("server stopped")


def _serve_with_local_redis(settings: WorkerSettings, port: int | None, metrics_port: int | None, tenant: str) -> None:
    from interlock.channels.web.inbox import sign_in_link
    from interlock.cli.process.local_redis import LocalRedis
    from interlock.cli.process.web_server import WebServer

    folder = DataFolder()
    redis = LocalRedis(folder)
    shutdown = Shutdown(on_abort=redis.kill)
    with redis.running():
        overridden = os.environ.get("REDIS_URL", "").strip() not in ("", redis.url)
        os.environ["REDIS_URL"] = redis.url
        if not os.environ.get("INTERLOCK_COLD_STORE", "").strip():
            os.environ["INTERLOCK_COLD_STORE"] = str(folder.path / "cold")
        folder.ensure_secret_key()
        folder.export_secret_key()
        app = settings.load()
        folder.write(data_folder.NAMESPACE, app.namespace)
        if port is None:  # a gateway's callers keep its address in their settings
            port = 8000 if app.gateways else 0
        web = WebServer(app, LOOPBACK, port, metrics_port)

        def watch() -> None:
            redis.check()
            web.check()

        def greet() -> None:
            link = public_url() if app.deployment.people.sign_in else None
            note(f"Sign in to the inbox:  {link or sign_in_link(app.client, web.url, options.os_user(), tenant)}")
            note(f"The HTTP API is at {web.url}/v1")
            if web.metrics_url:
                note(f"Metrics are at {web.metrics_url}")
            note(f"Redis is on 127.0.0.1:{redis.port}, with its data in {folder.path}")
            note('In another terminal in this folder:  interlock run AGENT "your message"')
            note(f"For your own programs:  export REDIS_URL=$(cat .interlock/{data_folder.REDIS_URL})")
            if overridden:
                note("warning: REDIS_URL names another server; unset it, or other commands will talk to that one")

        with web.running():
            web.listen([channel for channel in app.channels.values() if getattr(channel, "has_app_token", False)])
            serve(app, settings, shutdown, on_ready=greet, watch=watch)


def _parse_stages(typed: list[str]) -> list[str]:
    names = " ".join(typed).replace(",", " ").lower().split()
    if not names or not set(names) <= set(STAGES):
        message = f"{','.join(typed)!r} is not a list of stages; choose from {', '.join(STAGES)}"
        raise typer.BadParameter(message, param_hint="--stages")
    return [stage for stage in STAGES if stage in names]


@commands.command()
def slack(
    app: options.AppPath,
    logs: Logs,
    idle_if_unused: Annotated[
        bool, typer.Option("--idle-if-unused", help="Wait instead of failing if the app does not use Socket Mode.")
    ] = False,
    redis_url: options.RedisUrl = None,
) -> None:
    """Take clicks and messages from Slack in Socket Mode. Workers post the cards."""
    export_redis_url(redis_url)
    logs.start()
    run_then_exit(lambda: _serve_slack(app, idle_if_unused))


def _serve_slack(path: str, idle_if_unused: bool) -> None:
    shutdown = Shutdown()
    channels = [channel for channel in load_app(path).channels.values() if isinstance(channel, Slack)]
    listeners = [channel for channel in channels if channel.has_app_token]
    if not listeners:
        if channels:
            problem = "SLACK_APP_TOKEN is not set, and Socket Mode needs it"
        else:
            problem = f'{path} has no Slack channel; add channels=[Slack(channel="C0123ABCD")] to its App'
        if not idle_if_unused:
            raise ConfigurationError(problem)
        logging.getLogger("interlock.slack").info("idle: %s", problem)
    asyncio.run(_listen(listeners, shutdown))


async def _listen(channels: list[Slack], shutdown: Shutdown) -> None:
    tasks = [asyncio.create_task(channel.listen()) for channel in channels]
    try:
        while not await asyncio.to_thread(shutdown.wait, _LISTENER_INTERVAL):
            for task in tasks:
                if task.done():
                    task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(channel.aclose() for channel in channels))
