"""Two workspaces of one Slack app. The model makes the call that its input spells as JSON, and otherwise echoes."""

import json

from interlock import (
    Agent,
    AllOf,
    App,
    ApprovalPolicy,
    CallableGuardrail,
    Context,
    Deny,
    LLMResponse,
    Person,
    Secret,
    ToolCall,
    tool,
)
from interlock.channels.slack import Route, Slack
from interlock.models import FunctionLLM
from interlock.schemas.errors import OutcomeUnknownError
from tests.support import effects

SRE = ["alice", "bob", "group:sre"]
PEOPLE = {name: Person(slack=f"U{name}1") for name in ("alice", "bob", "dana")}
PEOPLE["olga"] = Person(slack="UOLGA1", tenants=["acme"])


class Directory:
    def person(self, name):
        return PEOPLE.get(name)

    def name_of_slack_user(self, user_id):
        if user_id == "UBROKEN1":
            raise RuntimeError("the directory is down")
        return next((name for name, person in PEOPLE.items() if person.slack == user_id), None)


def follow_orders(messages):
    last = messages[-1]
    if last.role == "tool":
        return last.content
    if last.content.startswith("[["):
        return LLMResponse(tool_calls=[ToolCall(f"p{n}", *call) for n, call in enumerate(json.loads(last.content))])
    if last.content.startswith("["):
        return LLMResponse(tool_calls=[ToolCall(f"c{len(messages)}", *json.loads(last.content))])
    return " / ".join(message.content for message in messages if message.role == "user")


@tool(requires_confirmation=True)
async def deploy(ctx: Context, service: str, replicas: int = 1) -> str:
    await ctx.progress("rolling out <!here>")
    effects.record(json.dumps([ctx.run_id, service, replicas]))
    return "deployed"


def gated(name, **policy):
    return tool(name=name, approval=ApprovalPolicy(**{"approvers": SRE} | policy))(deploy.fn)


@tool(requires_confirmation=True)
def rotate(ctx: Context, key: Secret) -> str:
    effects.record(json.dumps([ctx.run_id, key]))
    return "rotated"


@tool(interactive=True)
async def ask(ctx: Context, form: str, options: int = 0) -> str:
    questions = {
        "number": lambda: ctx.input("How many?", schema={"type": "integer", "maximum": 9}),
        "yes or no": lambda: ctx.input("Go on?", type=bool),
        "select": lambda: ctx.select("Which?", [f"option {n}" for n in range(options)]),
        "prose": lambda: ctx.select("⚠️ **Which** one?\r\nSee https://a.example", ["❤️ this", "that"]),
        "secret": lambda: ctx.secret("The password?"),
        "review": lambda: ctx.review("a draft\n", editable=True),
        "authorize": lambda: ctx.authorize("Pay?", reason="It is due."),
    }
    return repr(await questions[form]())


@tool
async def payroll(ctx: Context, month: str) -> str:
    await ctx.progress(f"paying {month}")
    return "paid"


@tool
async def count(ctx: Context, to: int) -> str:
    for n in range(to):
        await ctx.progress(f"{n + 1} of {to}")
    return "counted"


def by_size(arguments):
    return ApprovalPolicy(approvers=["group:sre"] if arguments["replicas"] > 9 else ["*"])


@tool(approval=by_size)
def resize(replicas: int) -> str:
    return f"resized to {replicas}"


@tool
def flaky() -> str:
    raise OutcomeUnknownError("the line dropped")


approval = ApprovalPolicy(approvers=SRE)
deputy = Agent("deputy", FunctionLLM(follow_orders), tools=[deploy], approval=approval)
tools = [
    *(deploy, rotate, ask, flaky, payroll, resize, deputy.as_tool("Hands a task on.")),
    gated("release", quorum=2),
    gated("hurry", timeout=1),
    gated("nag", approvers=["alice"], remind_every=1, escalate_after=0.2, escalate_to=["group:sre"]),
    gated("anyone", approvers=["*"], allow_always=True),
    gated("noted", require_note=True, allow_always=True),
    gated("guarded", quorum=2, break_glass=["dana", "Group:OnCall"]),
    gated("wire", fresh_sign_in=300),
    gated("granted", max_grant=7200),
    gated("granted_by_two", quorum=2, max_grant=7200),
    tool(name="joint", approval=AllOf(ApprovalPolicy(["group:sre"]), ApprovalPolicy(["group:oncall"])))(deploy.fn),
    tool(name="forbidden", approval=lambda _: Deny("Not on a Friday <!here>."))(deploy.fn),
    count,
]
routes = [Route("CPROD1", tool="release"), Route("CPROD1", tool="payroll"), Route("CGUARDED1", agent="guarded")]
guarded = Agent("guarded", FunctionLLM(follow_orders), input_guardrails=[CallableGuardrail(bool)])
app = App(
    [Agent("ops", FunctionLLM(follow_orders), tools=tools, approval=approval), guarded],
    namespace=effects.NAMESPACE,
    people=Directory(),
    channels=[
        Slack("COPS1", agent="ops", routes=routes, user_groups={"sre": "SSRE1", "oncall": "SONCALL1"}),
        Slack("CACME1", agent="ops", tenants=["acme"], bot_token="xoxb-acme", name="acme"),
    ],
)
