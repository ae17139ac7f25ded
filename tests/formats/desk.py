"""The agents whose runs the fixtures hold. Add to them freely; a change would make stored approvals stale."""

from interlock import Agent, ApprovalPolicy, Context, OutcomeUnknownError, Secret, tool
from tests.support.kit import StrictModel, calls

KEYS = {"INTERLOCK_SECRET_KEY": "a secret key for fixtures and nothing else", "INTERLOCK_AUDIT_KEY": "a fixture's key"}
COLD_FOLDER = "/the-cold-folder"  # in a fixture, in place of its path


def agents(effects):
    @tool(requires_confirmation=True)
    def mail(to: str, copies: int = 1):
        effects.append(f"mail {to} {copies}")

    @tool(requires_confirmation=True)
    def log_in(password: Secret):
        effects.append(f"log_in {password}")

    @tool(interactive=True)
    async def book(ctx: Context):
        seat = await ctx.step("hold", lambda: effects.append("hold") or "12A")
        effects.append(f"book {seat} {await ctx.input('For whom?')}")

    @tool
    def pay():
        effects.append("pay")
        raise OutcomeUnknownError("the bank hung up")

    def caller(name, used, arguments, **options):
        return Agent(name, StrictModel(calls((used.name, arguments))), tools=[used], **options)

    child = caller("child", mail, {"to": "child"})
    return [
        caller("approval", mail, {"to": "approval"}),
        caller("quorum", mail, {"to": "quorum"}, approval=ApprovalPolicy(["alice", "bob"], 2)),
        caller("deadline", mail, {"to": "deadline"}, approval=ApprovalPolicy(timeout=3600)),
        caller("secret", log_in, {"password": "hunter2-dummy"}),
        caller("question", book, {}),
        caller("doubt", pay, {}),
        caller("parent", child.as_tool("Helps."), {"input": "pass it on"}),
        Agent("chat", StrictModel("first answer", "second answer", "third answer")),
    ]
