"""`worker` and `dev`: the commands that serve an app."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from interlock.actors.stages import DEFAULT_CONCURRENCY, DEFAULT_DRAIN_TIMEOUT
from interlock.broker.streams_broker import DEFAULT_LEASE
from interlock.cli import data_folder, options
from interlock.cli.connection import locate
from interlock.cli.data_folder import DataFolder
from interlock.cli.lifetime import Shutdown, run_then_exit
from interlock.cli.loading import load_app
from interlock.cli.output import note, start_logging
from interlock.cli.serving import STAGES, WorkerSettings, serve
from interlock.cli.supervisor import supervise

commands = typer.Typer()
_PANEL = "Serve an app"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


Concurrency = Annotated[
    int, typer.Option(envvar="INTERLOCK_CONCURRENCY", min=1, help="Steps in flight, for each stage and process.")
]
Lease = Annotated[
    float,
    typer.Option(
        envvar="INTERLOCK_LEASE",
        metavar="SECONDS",
        callback=options.seconds,
        help="How long a silent worker keeps its steps before others take them.",
    ),
]
DrainTimeout = Annotated[
    float,
    typer.Option(
        envvar="INTERLOCK_DRAIN_TIMEOUT",
        metavar="SECONDS",
        min=0,
        callback=lambda typed: typed and options.seconds(typed),
        help="How long running steps get to finish after SIGTERM.",
    ),
]
LogLevel = Annotated[Level, typer.Option(envvar="INTERLOCK_LOG_LEVEL", case_sensitive=False, help="What to log.")]


@commands.command(rich_help_panel=_PANEL)
def worker(
    app: options.AppPath,
    processes: Annotated[int, typer.Option(envvar="INTERLOCK_PROCESSES", min=1, help="Worker processes.")] = 1,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    stages: Annotated[
        list[str] | None,
        typer.Option(envvar="INTERLOCK_STAGES", metavar="LIST", help=f"Serve only some of {','.join(STAGES)}."),
    ] = None,
    lease: Lease = DEFAULT_LEASE,
    drain_timeout: DrainTimeout = DEFAULT_DRAIN_TIMEOUT,
    ephemeral: Annotated[
        bool,
        typer.Option("--ephemeral", envvar="INTERLOCK_EPHEMERAL", help="Accept a Redis that may lose data, for tests."),
    ] = False,
    log_level: LogLevel = Level.INFO,
    redis_url: options.RedisUrl = None,
) -> None:
    """Serve an app's agents from Redis."""
    settings = WorkerSettings(
        app=app,
        stages=_parse_stages(stages) if stages else None,
        concurrency=concurrency,
        lease=lease,
        drain_timeout=drain_timeout,
        ephemeral=ephemeral,
        log_level=log_level,
        redis_chosen=bool(redis_url) and redis_url != os.environ.get("REDIS_URL"),
    )
    if location := locate(redis_url):
        os.environ["REDIS_URL"] = location.url
    start_logging(log_level)
    if processes > 1:
        run_then_exit(lambda: supervise(settings, processes))
    run_then_exit(lambda: _serve_here(settings))


@commands.command(rich_help_panel=_PANEL)
def dev(
    app: options.AppPath,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    lease: Lease = DEFAULT_LEASE,
    drain_timeout: DrainTimeout = DEFAULT_DRAIN_TIMEOUT,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Serve an app on a durable Redis of its own, kept in ./.interlock."""
    settings = WorkerSettings(
        app=app,
        concurrency=concurrency,
        lease=lease,
        drain_timeout=drain_timeout,
        log_level=log_level,
        redis_chosen=True,
    )
    start_logging(log_level)
    run_then_exit(lambda: _serve_with_local_redis(settings))


def _serve_here(settings: WorkerSettings) -> None:
    shutdown = Shutdown()
    serve(load_app(settings.app), settings, shutdown)


def _serve_with_local_redis(settings: WorkerSettings) -> None:
    from interlock.cli.local_redis import LocalRedis

    folder = DataFolder()
    redis = LocalRedis(folder)
    shutdown = Shutdown(on_abort=redis.kill)
    with redis.running():
        overridden = os.environ.get("REDIS_URL", "").strip() not in ("", redis.url)
        os.environ["REDIS_URL"] = redis.url
        folder.ensure_secret_key()
        folder.export_secret_key()
        app = load_app(settings.app)
        folder.write(data_folder.NAMESPACE, app.namespace)

        def greet() -> None:
            note(f"Redis is on 127.0.0.1:{redis.port}, with its data in {folder.path}")
            note('In another terminal in this folder:  interlock run AGENT "your message"')
            note(f"For your own programs:  export REDIS_URL=$(cat .interlock/{data_folder.REDIS_URL})")
            if overridden:
                note("warning: REDIS_URL names another server; unset it, or other commands will talk to that one")

        serve(app, settings, shutdown, on_ready=greet, watch=redis.check)


def _parse_stages(typed: list[str]) -> list[str]:
    names = " ".join(typed).replace(",", " ").lower().split()
    if not names or not set(names) <= set(STAGES):
        message = f"{','.join(typed)!r} is not a list of stages; choose from {', '.join(STAGES)}"
        raise typer.BadParameter(message, param_hint="--stages")
    return [stage for stage in STAGES if stage in names]
