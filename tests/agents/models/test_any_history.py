"""However its earlier runs ended, and whoever served them, a session's next message is answered."""

import random
from contextlib import ExitStack

import pytest

from interlock import (
    Agent,
    ApprovalPolicy,
    Approve,
    CallableGuardrail,
    File,
    Message,
    Reject,
    Scope,
    ToolCall,
    ToolResponse,
    tool,
)
from interlock.guardrails import RedactPII
from tests.conftest import Deployment
from tests.support.files import PNG
from tests.support.kit import PATIENCE, decide, ended, mail_tool
from tests.support.providers import CORRUPT_PNG, FORBIDDEN, PROVIDERS

MAIL = 'call mail {"to": "ann"}'
ODD_MESSAGES = [
    Message("system", "The user is on call."),
    Message("user", " "),
    Message("assistant"),
    Message("assistant", "Anything else? 🙂"),
    Message("tool", "from nowhere", tool_call_id="lost"),
    Message("assistant", tool_calls=(ToolCall("", "no.such", '{"to'), ToolCall("a b", "mail", {}))),
    Message("assistant", "Hm.", opaque={"anthropic": [{"type": "thinking", "thinking": "", "signature": "x"}]}),
]


@tool(effect="read")
def dump(size: int, kinds: tuple[str, int] | None = None) -> str:
    return "日本語 line\n" * size


@tool(effect="read")
def screenshot() -> ToolResponse:
    return ToolResponse(files=[PNG])


@tool(approval=ApprovalPolicy(timeout=0.01, on_timeout="fail"))
def hurried() -> None:
    pass


class Desk:
    """Agents with different prompts and tools, which share sessions. The test chooses the provider of each message."""

    def __init__(self, servers, deployment):
        self.models = {type(server).__name__: server.model() for server in servers}
        self.servers = servers
        tools = [mail_tool([]), dump, screenshot, hurried]
        polite = CallableGuardrail(lambda text: "darn" not in text)
        self.client = deployment(
            Agent(
                "ops", self.model_for, "Be brief.", tools=tools, input_guardrails=[polite], allow_unchecked_files=True
            ),
            Agent("checked", self.model_for, "Be kind.", tools=tools[:1], output_guardrails=[RedactPII(), polite]),
            Agent("bare", self.model_for),
            Agent("windowed", self.model_for, tools=tools, history_window=3),
        )

    def model_for(self, scope):
        return self.models[self.provider]

    def say(self, text, agent="ops", **options):
        return self.client.wait(self.client.submit(agent, text, scope=self.scope, **options), timeout=PATIENCE)

    def settle(self, decision, agent="ops", then=None):
        request = self.say(MAIL, agent).interrupt.pending
        self.provider = then or self.provider
        return decide(self.client, request, decision)

    def append(self, messages):
        self.client.sessions.append_many(messages, scope=self.scope)


def expire(desk, _):
    return ended(desk.client, desk.client.submit("ops", "call hurried {}", scope=desk.scope))


# How a run is brought to each ending, and the statuses or error codes that show that it was.
ENDINGS = {
    "answered": (lambda desk, _: desk.say("say hello 🙂"), {"completed"}),
    "approved": (lambda desk, _: desk.settle(Approve()), {"completed"}),
    "rejected": (lambda desk, _: desk.settle(Reject("no")), {"completed"}),
    "edited": (lambda desk, _: desk.settle(Approve({"to": "bo"})), {"completed"}),
    "redacted": (lambda desk, _: desk.settle(Approve(), "checked"), {"completed"}),
    "switched": (lambda desk, dice: desk.settle(Approve(), then=dice.choice([*desk.models])), {"completed"}),
    "cancelled": (lambda desk, _: desk.client.cancel(desk.say(MAIL).run_id), {"cancelled"}),
    "expired": (expire, {"human_input_timeout"}),
    "input blocked": (lambda desk, _: desk.say("darn"), {"guardrail_tripped"}),
    "answer blocked": (lambda desk, _: desk.say("say darn", "checked"), {"guardrail_tripped"}),
    "failed": (lambda desk, _: desk.say("fail"), {"model_error"}),
    "refused": (lambda desk, _: desk.say(FORBIDDEN), {"model_error"}),
    "cut off": (lambda desk, _: desk.say("ramble"), {"limit_exceeded"}),
    "oversized": (lambda desk, dice: desk.say("a log " * dice.choice([3000, 50_000])), {"context_exceeded"}),
    "nearly oversized": (lambda desk, _: desk.say("a log " * 1600), {"completed"}),
    "oversized result": (lambda desk, _: desk.say('call dump {"size": 9000}'), {"completed"}),
    "a tool's image": (lambda desk, _: desk.say("call screenshot {}"), {"completed"}),
    "an image": (lambda desk, _: desk.say("", files=[PNG]), {"completed", "model_error"}),
    "a corrupt image": (lambda desk, _: desk.say("look", files=[File(CORRUPT_PNG, "image/png")]), {"model_error"}),
    "written by a program": (lambda desk, dice: desk.append(dice.choices(ODD_MESSAGES, k=4)), {None}),
}


@pytest.fixture(scope="module")
def desk(redis_server):
    with ExitStack() as stack:
        servers = [stack.enter_context(kind()) for kind in PROVIDERS]
        yield Desk(servers, stack.enter_context(Deployment(redis_server.url, "test-any-history")))


@pytest.mark.parametrize("seed", range(len(ENDINGS)))
def test_the_next_message_is_answered_under_every_providers_rules(desk, seed):
    dice, story = random.Random(seed), []
    desk.scope = Scope(session=f"history {seed}")
    for name in [*dice.sample([*ENDINGS], 5), [*ENDINGS][seed % len(ENDINGS)]]:
        desk.provider = dice.choice([*desk.models])
        story.append((desk.provider, name))
        bring_about, expected = ENDINGS[name]
        result = bring_about(desk, dice)
        assert (result and (result.error.code if result.error else result.status)) in expected, (story, result)
    history = desk.client.sessions.load(scope=desk.scope)
    for provider in desk.models:
        desk.provider = provider
        desk.scope, agent = (
            Scope(session=f"{desk.provider} {seed}"),
            dice.choice(["ops", "checked", "bare", "windowed"]),
        )
        desk.append(history)
        for _ in range(2):
            result = desk.say("hello?", agent)
            assert (result.final_output, result.error) == ("fine", None), (story, desk.provider, agent)
