"""Learning the tools of an agent's MCP servers before any step looks at one of them."""

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from interlock.actors.runtime.hooks import Halt
from interlock.actors.runtime.job import Job
from interlock.actors.runtime.services import Services
from interlock.actors.transitions.ending import failure
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.naming import ToolNames
from interlock.agents.spec import AgentSpec
from interlock.schemas.errors import ToolServerError
from interlock.schemas.run import CallState, Op
from interlock.schemas.vault import SET_A_SECRET_KEY

if TYPE_CHECKING:
    from interlock.agents.mcp.connection import Connection

log = logging.getLogger("interlock.worker")


async def learn_tools(job: Job) -> None:
    """Raises `ToolServerError`, which puts the step off."""
    agent = job.agent
    if not agent.mcp_servers:
        return
    from interlock.agents.mcp.connection import connection_to  # needs the extra

    # Of a gateway's servers only the call's own matters, so that one which is down stops no other's tools.
    wanted = {call.version for call in job.run.calls} if job.setup.modelless else None
    servers = [server for server in agent.mcp_servers if wanted is None or server.identity in wanted]
    if agent.tools_vary:  # its toolbox is new at each step
        _adopt(job)
    try:
        await asyncio.gather(*(_bring_up_to_date(job, server, connection_to(server)) for server in servers))
    except ToolServerError as error:
        if job.run.caller is not None and job.step.op is Op.RUN_TOOLS:  # its caller waits, and must be told
            raise Halt(failure(error.code, str(error))) from None
        raise
    _adopt(job)


async def learn_tool(job: Job, name: str) -> None:
    """For a gateway, whose lists are kept fresh. Raises `ToolServerError` if a server that is down may have it."""
    agent = job.agent
    if agent.mcp_servers and name not in agent.tools:
        from interlock.agents.mcp.connection import connection_to

        failures = await asyncio.gather(
            *(connection_to(each).relist() for each in agent.mcp_servers), return_exceptions=True
        )
        _adopt(job)
        if name not in agent.tools and (failure := next(filter(None, failures), None)):
            raise failure


def _adopt(job: Job) -> None:
    adopt_listings(job.services, job.agent)
    job.setup = job.setup._replace(sensitive=job.agent.takes_secrets)


def adopt_listings(services: Services, agent: AgentSpec) -> None:
    """Makes the agent's tools those that its servers last listed."""
    from interlock.agents.mcp.catalogue import tools_of
    from interlock.agents.mcp.connection import connection_to

    gateway = agent if isinstance(agent, Gateway) else None
    connections = {server: connection_to(server) for server in agent.mcp_servers}
    listings = {server: (each.listing or {}) if gateway else each.for_models for server, each in connections.items()}
    if listings != agent.toolbox.listings:
        tools = tools_of(listings, agent.own_tools, gateway)
        unsafe = [] if services.vault.keyed else [tool for tool in tools if tool.has_secrets]
        for tool in unsafe:
            log.error("the tool %s is left out, since it takes a secret; %s", tool.name, SET_A_SECRET_KEY)
        agent.toolbox.offer(tool for tool in tools if tool not in unsafe)
        agent.toolbox.listings = listings
        if not agent.tools_vary:
            services.setups[agent.name] = services.setup_of(services.agents[agent.name])
            _report_idle_breakpoints(agent)


async def _bring_up_to_date(job: Job, server: MCPTools, connection: "Connection") -> None:
    open_calls = [call for call in job.run.calls if call.version == server.identity]
    # Another worker may have seen a newer list, so only the server can say that a call's tool is gone.
    if connection.listing is None or any(call.tool not in job.agent.tools for call in open_calls):
        await connection.relist()
    elif job.step.op is Op.CALL_MODEL:
        await connection.refresh()
    elif job.step.op is Op.RUN_TOOLS and open_calls:
        with suppress(ToolServerError):  # the call itself will say so
            await connection.relist()


def _report_idle_breakpoints(agent: AgentSpec) -> None:
    """Only a warning, since a server may list the tool later."""
    for names in (agent.interrupt_before, agent.interrupt_after):
        for name in names.of_servers if isinstance(names, ToolNames) else ():
            meant = ToolNames([name], agent.mcp_servers, agent.own_tools)
            if not any(tool in meant for tool in agent.tools):
                log.warning("%s has a breakpoint at %r, but only the tools %s", agent.name, name, list(agent.tools))


def looks_at_server_tool(job: Job) -> bool:
    """Approving as shown, rejecting, cancelling and recovering need no tool, so they go on while a server is down."""
    op = job.step.op
    states = {call.state for call in job.run.calls if call.tool not in job.agent.own_tools}
    if op is Op.RUN_TOOLS:
        return job.begun is None and CallState.READY in states
    consults = op is Op.CONSULT and bool(job.agent.confirm or job.agent.hitl_hook)
    return (consults or job.step.edits or op is Op.REVIEW) and CallState.WAITING in states
