"""A deploy bot for Slack. Staging needs one approver, who may grant more like it. Production needs two, and neither
may be the requester; in an outage, whoever is on call may override them. deploy_bot.rules.yaml has the freeze.

Run this file to see it without Slack, or serve it as docs/guides/slack.md shows. It needs no API key.
"""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from interlock import Agent, App, ApprovalPolicy, Approve, Context, LLMResponse, Message, Person, Scope, ToolCall, tool
from interlock.channels.slack import Slack
from interlock.models import FunctionLLM

# "*" is any full member of the workspace. Narrow it to names, or to a group such as "group:sre".
APPROVERS = ["*"]
STAGING = ApprovalPolicy(APPROVERS, allow_self=True, timeout=3600, max_grant=8 * 3600)
PRODUCTION = ApprovalPolicy(APPROVERS, quorum=2, timeout=3600, remind_every=900, break_glass=["group:oncall"])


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
    if results := [each.content for each in takewhile(lambda each: each.role == "tool", reversed(messages))]:
        return "\n".join(reversed(results))
    order = re.search(r"deploy\s+(\S.*?)\s+(\S+)\s+to\s+(staging|production)", messages[-1].content, re.IGNORECASE)
    if order is None:
        return "Say, for example: deploy billing, search 2.4 to staging"
    services, release = order[1].replace(",", " ").split(), {"version": order[2], "environment": order[3].lower()}
    calls = (
        ToolCall(f"deploy-{len(messages)}-{n}", "deploy", {"service": name} | release)
        for n, name in enumerate(services)
    )
    return LLMResponse(tool_calls=list(calls))


bot = Agent("deploys", FunctionLLM(plan), tools=[deploy])

if __name__ == "__main__":
    local = App([bot], redis_url="memory://deploy-bot", people={"olga": Person(groups=["oncall"])})
    with local.worker(), local.client as client:
        client.rules.apply(Path(__file__).with_suffix(".rules.yaml").read_text(), by="security")
        orders = {
            "billing 2.4 to staging": {"dana": Approve()},
            "billing 2.4 to production": {"dana": Approve(), "alice": Approve(), "bob": Approve()},
            "billing 2.5 to production": {"olga": Approve(override=True, note="Billing is down.")},
            "payments 3.0 to production": {},
        }
        for order, decisions in orders.items():
            run_id = client.submit("deploys", f"deploy {order}", scope=Scope(user="dana"))
            client.wait(run_id)
            for request in client.pending():
                print(request.preview)
                for person, decision in decisions.items():
                    print(f"{person}: {client.decide(request.id, decision, by=person).message}")
            print(client.wait(run_id).final_output)
else:
    on_call = {"oncall": os.environ["SLACK_ONCALL"]} if os.environ.get("SLACK_ONCALL") else {}
    app = App([bot], channels=[Slack(channel=os.environ["SLACK_CHANNEL"], user_groups=on_call)])
