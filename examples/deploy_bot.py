"""A deploy bot for Slack. Staging needs one approver. Production needs two, and neither may be the requester.

Run this file to see it without Slack, or serve it as docs/guides/slack.md shows. It needs no API key.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, Literal

from interlock import Agent, App, ApprovalPolicy, Context, LLMResponse, Message, Scope, ToolCall, tool
from interlock.channels.slack import Slack
from interlock.models import FunctionLLM

# "*" is any full member of the workspace. Narrow it to names, or to a group such as "group:sre".
APPROVERS = ["*"]
STAGING = ApprovalPolicy(APPROVERS, allow_self=True, timeout=3600)
PRODUCTION = ApprovalPolicy(APPROVERS, quorum=2, timeout=3600, remind_every=900)


def describe(arguments: dict[str, Any]) -> str:
    return "Replaces every {service} instance in {environment} with version {version}.".format(**arguments)


@tool(
    approval=lambda arguments: PRODUCTION if arguments["environment"] == "production" else STAGING,
    preview=describe,
    exclusive=lambda arguments: f"{arguments['service']} in {arguments['environment']}",
)
async def deploy(ctx: Context, service: str, version: str, environment: Literal["staging", "production"]) -> str:
    """Roll a version of a service out."""
    for share in (10, 100):
        await ctx.progress(f"{service} {version} is on {share}% of {environment}")  # your roll-out goes here
    return f"{service} {version} is in {environment}, approved by {' and '.join(ctx.approved_by)}."


def plan(messages: Sequence[Message]) -> str | LLMResponse:
    last = messages[-1]
    if last.role == "tool":
        return last.content
    order = re.search(r"deploy\s+(\S+)\s+(\S+)\s+to\s+(staging|production)", last.content, re.IGNORECASE)
    if order is None:
        return "Say, for example: deploy billing 2.4 to staging"
    arguments = {"service": order[1], "version": order[2], "environment": order[3].lower()}
    return LLMResponse(tool_calls=[ToolCall(f"deploy-{len(messages)}", "deploy", arguments)])


bot = Agent("deploys", FunctionLLM(plan), tools=[deploy])

if __name__ == "__main__":
    local = App([bot], redis_url="memory://deploy-bot")
    with local.worker(), local.client as client:
        run_id = client.submit("deploys", "deploy billing 2.4 to production", scope=Scope(user="dana"))
        client.wait(run_id)
        (request,) = client.pending()
        print(request.preview)
        for person in ("dana", "alice", "bob"):
            print(f"{person}: {client.decide(request.id, True, by=person).message}")
        print(client.wait(run_id).final_output)
else:
    app = App([bot], channels=[Slack(channel=os.environ["SLACK_CHANNEL"])])
