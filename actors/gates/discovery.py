"""Learning the tools of an agent's MCP servers before any step looks at one of them."""

import logging

from interlock.actors.runtime.job import Job
from interlock.schemas.run import CallState, Op
from interlock.schemas.vault import SET_A_SECRET_KEY

log = logging.getLogger("interlock.worker")


async def learn_tools(job: Job) -> None:
    """Raises `ToolServerError`, which puts the step off."""
    services, agent = job.services, job.agent
    if agent.name not in services.undiscovered:
        return
    from interlock.agents.mcp.catalogue import discover  # needs the extra

    tools = await discover(agent.mcp_servers, agent.own_tools)
    if agent.name in services.undiscovered:
        unsafe = [] if services.vault.keyed else [tool for tool in tools if tool.has_secrets]
        for tool in unsafe:
            log.error("the tool %s is left out, since it takes a secret; %s", tool.name, SET_A_SECRET_KEY)
        agent.offer(tool for tool in tools if tool not in unsafe)
        services.discovered(agent)
    job.setup = services.setups[agent.name]._replace(breakpoint_terms=job.setup.breakpoint_terms)


def looks_at_server_tool(job: Job) -> bool:
    """Approving as shown, rejecting, cancelling and recovering need no tool, so they go on while a server is down."""
    op = job.step.op
    states = {call.state for call in job.run.calls if call.tool not in job.agent.own_tools}
    if op is Op.RUN_TOOLS:
        return job.begun is None and CallState.READY in states
    consults = op is Op.CONSULT and bool(job.agent.confirm or job.agent.hitl_hook)
    return (consults or job.step.edits) and CallState.WAITING in states
