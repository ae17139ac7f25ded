import json

from interlock import Agent, LLMResponse, Policy, ToolCall, tool
from tests.support.kit import run

WRITING = Policy(allow_effects={"read", "write"})


class Puppet:
    """Makes the calls that the user's last message lists, a turn at a time, and then says their results."""

    async def chat(self, messages, *, tools):
        start = max(index for index, message in enumerate(messages) if message.role == "user")
        turns, turn = json.loads(messages[start].content), sum(each.role == "assistant" for each in messages[start:])
        if turn < len(turns):
            return LLMResponse(tool_calls=[ToolCall(f"c{turn}-{n}", *call) for n, call in enumerate(turns[turn])])
        return LLMResponse(content="\n".join(each.content for each in messages[start:] if each.role == "tool"))


def deployer(*others, agent=None, **marks):
    """An agent with a tool `deploy`, and the list of where it has deployed."""
    done = []

    @tool(**marks)
    def deploy(target: str, version: int = 1):
        done.append(target)
        return f"deployed {target}"

    return Agent("ops", Puppet(), tools=[deploy, *others], **{"policy": WRITING} | (agent or {})), done


def play(client, *turns, **options):
    return run(client, json.dumps(turns), **options)


def deploy(client, *targets, **options):
    return play(client, [("deploy", {"target": target}) for target in targets], **options)


def rules(*each, **more):
    """JSON is YAML too. Each rule is a name, a condition and what it does."""
    return json.dumps({"rules": [{"name": name, "when": when} | does for name, when, does in each]} | more)


FREEZE = ("freeze", 'tool == "deploy" && args.target == "prod"', {"deny": "Frozen until Monday ❄️"})


def approval(name, *approvers, when='tool == "deploy"', **terms):
    return name, when, {"approval": {"approvers": approvers} | terms}
