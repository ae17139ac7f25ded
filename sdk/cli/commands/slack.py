"""`slack`: the command that takes clicks and messages from Slack in Socket Mode."""

import asyncio
import logging
from typing import TYPE_CHECKING, Annotated

import typer

from interlock.cli import options
from interlock.cli.connection import export_redis_url
from interlock.cli.option_groups import Commands
from interlock.cli.process.lifetime import Shutdown, run_then_exit
from interlock.cli.process.loading import load_app
from interlock.cli.process.logs import Logs
from interlock.schemas.errors import ConfigurationError

if TYPE_CHECKING:
    from interlock.channels.slack import Slack

log = logging.getLogger("interlock.slack")

commands = Commands("Serve an app")
_WATCH_INTERVAL = 0.2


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
    run_then_exit(lambda: _serve(app, idle_if_unused))


def _serve(path: str, idle_if_unused: bool) -> None:
    from interlock.channels.slack import Slack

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
        log.info("idle: %s", problem)
    asyncio.run(_listen(listeners, shutdown))


async def _listen(channels: list["Slack"], shutdown: Shutdown) -> None:
    tasks = [asyncio.create_task(channel.listen()) for channel in channels]
    try:
        while not await asyncio.to_thread(shutdown.wait, _WATCH_INTERVAL):
            for task in tasks:
                if task.done():
                    task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(channel.aclose() for channel in channels))
