"""`ask` and `mcp`: approvals for programs that are not Interlock agents."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from interlock.agents.checks import import_extra
from interlock.cli import options
from interlock.cli.connection import Within, locate
from interlock.cli.output.printing import print_json
from interlock.cli.output.status import Exit, note
from interlock.client.asking import DirectAsk, see_through, served_agent_for
from interlock.client.async_client import AsyncClient
from interlock.gateway.wire import TOKEN_VARIABLE, URL_VARIABLE, Server, setting
from interlock.schemas.asks import Ask
from interlock.schemas.scope import DEFAULT_TENANT, Scope

T = TypeVar("T")

commands = options.Commands("Ask a person")

User = Annotated[str | None, options.named("Who asks. Default: your login name.")]
Timeout = Annotated[float | None, options.duration("Withdraw a request after this.")]


@dataclass(frozen=True)
class Door:
    """The options for asking through `interlock serve`."""

    url: Annotated[
        str | None, typer.Option(help=f"Of `interlock serve`. Default: {URL_VARIABLE}.", rich_help_panel="Connection")
    ] = None
    token: Annotated[
        str | None,
        typer.Option(help=f"Used instead of Redis. Default: {TOKEN_VARIABLE}.", rich_help_panel="Connection"),
    ] = None

    def server(self, where: Within, user: str | None) -> Server | None:
        """None if it is Redis that is to be used."""
        lacks_only_a_token = setting(self.url, URL_VARIABLE) and (self.url or locate(where.redis_url) is None)
        if not (setting(self.token, TOKEN_VARIABLE) or lacks_only_a_token):
            return None
        if user is not None:  # if it were ignored, that person could approve their own request
            raise typer.BadParameter("with a token, the token's person asks; leave it out", param_hint="--user")
        return Server.at(self.url, self.token)


class _HelpOnlyAlone(TyperCommand):
    """Help exits with 0, so an action that happens to be `-h` would pass for an approved one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if len(args) > 1:
            ctx.help_option_names = []
        return super().parse_args(ctx, args)


@commands.command(cls=_HelpOnlyAlone)
def ask(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="One of the app's policies.")],
    action: Annotated[str, typer.Argument(metavar="ACTION", help="What you want to do.")],
    where: Within,
    door: Door,
    detail: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Shown too; repeat it.")] = None,
    user: User = None,
    by: options.By = options.LOGIN,
    idempotency_key: Annotated[str | None, options.named("The same key gives the same request.")] = None,
    timeout: Timeout = None,
    as_json: options.Json = False,
) -> None:
    """Ask for approval and wait. Exits with 0 only if it is given."""
    with options.usage_errors():
        asked = Ask.to_approve(action, _details(detail or []))

    def on_open(run_id: str) -> None:
        note(f"waiting for a decision in {run_id}; Ctrl-C withdraws the request")

    if server := door.server(where, user):
        from interlock.gateway.remote_asks import RemoteAsk

        remote = RemoteAsk(server, policy, asked, idempotency_key)
        result = asyncio.run(until_signalled(nullcontext(), see_through(remote, timeout, on_open)))
    else:
        scope = _scope(where, user)
        with where.connect() as client:
            direct = DirectAsk(client.aio, policy, asked, scope, idempotency_key, by)
            result = asyncio.run(until_signalled(client.aio, see_through(direct, timeout, on_open)))
    if as_json:
        print_json(result)
    else:
        note(result)
    raise typer.Exit(Exit.OK if result else Exit.FAILED)


@commands.command()
def mcp(
    policy: Annotated[str, options.named("The policy of every request.")],
    where: Within,
    door: Door,
    user: User = None,
    timeout: Timeout = None,
) -> None:
    """Serve the MCP tools ask_human and request_authorization on standard input and output."""
    import_extra("mcp", extra="mcp", needed_by="interlock mcp")
    from interlock.channels.mcp_server import mcp_server, serve_stdio

    async def serve(client: AsyncClient) -> None:
        async with client:
            await served_agent_for(client, policy)
            await serve_stdio(mcp_server(partial(DirectAsk, client, policy, scope=_scope(where, user)), timeout))

    if server := door.server(where, user):
        from interlock.gateway.remote_asks import RemoteAsk, check_policy

        asyncio.run(check_policy(server, policy))
        asyncio.run(serve_stdio(mcp_server(partial(RemoteAsk, server, policy), timeout)))
    else:
        with where.connect() as client:
            asyncio.run(serve(client.aio))


def _scope(where: Within, user: str | None) -> Scope:
    with options.usage_errors():
        return Scope(where.tenant or DEFAULT_TENANT, user or options.os_user())


def _details(pairs: list[str]) -> dict[str, str]:
    details: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise ValueError(f"--detail takes NAME=VALUE, not {pair!r}")
        if details.setdefault(name.strip(), value) != value:
            raise ValueError(f"--detail gives {name.strip()!r} two values")
    return details


async def until_signalled(client: AbstractAsyncContextManager[Any], work: Coroutine[Any, Any, T]) -> T:
    """A signal cancels the work, which withdraws its request."""
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # nohup ignores one on purpose
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
    async with client:
        try:
            return await task
        except asyncio.CancelledError:
            note("interrupted; not approved")
            raise typer.Exit(128 + received[0]) from None
