"""Mail to outsiders waits for approval. The approver corrects the address, and the model is told what ran."""

from collections.abc import Sequence

from interlock import Agent, Approve, LLMResponse, Message, ToolCall, tool
from interlock.models import FunctionLLM


@tool(requires_confirmation=lambda arguments: not arguments["to"].endswith("@example.com"))
def send_mail(to: str, subject: str) -> str:
    """Send a mail."""
    return f"Sent {subject!r} to {to}."


def plan(messages: Sequence[Message]) -> str | LLMResponse:
    if messages[-1].role == "tool":
        return messages[-1].content
    return LLMResponse(tool_calls=[ToolCall("mail-1", "send_mail", {"to": "all@example.org", "subject": "Invoice"})])


agent = Agent("mailer", FunctionLLM(plan), tools=[send_mail])

if __name__ == "__main__":
    interrupt = agent.run("Send the invoice").interrupt
    assert interrupt is not None
    proposed = interrupt.pendings[0].arguments
    print("Waiting for approval:", proposed)
    result = agent.resume(Approve(proposed | {"to": "billing@example.org"}), scope=interrupt.scope, by="alice")
    print(result.final_output)
