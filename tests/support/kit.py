"""What the behaviour tests share."""

import asyncio
import json

from interlock import Agent, LLMResponse, ModelError, ToolCall, tool
from interlock.channels import Channel
from tests.support.servers import raw_client, stored_values
from tests.support.waiting import until

PATIENCE = 20


class StrictModel:
    """Gives its replies in turn, then "done". Like a provider, it wants one result for each call, in order."""

    def __init__(self, *replies):
        self.replies = replies
        self.heard = []
        self.offered = []

    async def chat(self, messages, *, tools):
        check_transcript(messages)
        self.heard.append(list(messages))
        self.offered.append({spec.name: spec for spec in tools or ()})
        turn = sum(message.role == "assistant" for message in messages)
        reply = self.replies[turn] if turn < len(self.replies) else "done"
        return LLMResponse(content=reply) if isinstance(reply, str) else reply

    @property
    def results(self):
        return [message for message in self.heard[-1] if message.role == "tool"]


def check_transcript(messages):
    owed = []
    for message in messages:
        if message.role == "tool":
            if not owed or owed.pop(0) != message.tool_call_id:
                raise ModelError(f"the result for {message.tool_call_id} is not the one that is due")
        elif owed:
            break
        else:
            owed = [call.id for call in message.tool_calls]
    if owed:
        raise ModelError(f"no result for {owed}")


def calls(*made, **reply):
    """A reply with a call for each `(tool, arguments)`. Their ids are c0, c1 and so on."""
    return LLMResponse(tool_calls=[ToolCall(f"c{n}", *call) for n, call in enumerate(made)], **reply)


def mails(*recipients, **reply):
    return calls(*(("mail", {"to": to}) for to in recipients), **reply)


def mail_tool(sent, **options):
    @tool(**{"requires_confirmation": True} | options)
    def mail(to: str):
        sent.append(to)
        return f"sent to {to}"

    return mail


def mailer(*recipients, **options):
    """An agent that wants to mail each recipient in one turn, and the list of those it has mailed."""
    sent = []
    return Agent("ops", StrictModel(mails(*recipients)), tools=[mail_tool(sent)], **options), sent


def run(client, text="go", **options):
    return client.wait(client.submit("ops", text, **options), timeout=PATIENCE)


def pause(client, **options):
    result = run(client, **options)
    assert result.interrupted, result
    return result.interrupt.pending


def decide(client, request, decision, by="alice"):
    """Where the run stands after a decision that must be taken."""
    receipt = client.decide(request.id, decision, by=by)
    assert receipt.taken, receipt
    return client.wait(request.run_id, timeout=PATIENCE)


def ended(client, run_id):
    until(lambda: client.get(run_id).stop_reason, PATIENCE)
    return client.get(run_id)


def records(client, run_id, kind):
    return [record for record in client.journal(run_id) if record.kind == kind]


def assert_every_call_has_one_result(client, run_id):
    journal = client.journal(run_id)
    made = [call["id"] for r in journal if r.kind == "model_reply" for call in r.payload.get("tool_calls", ())]
    answered = [r.payload["call_id"] for r in journal if r.kind in ("call_finished", "call_denied")]
    assert made
    assert sorted(answered) == sorted(made)


def xadd(deployment, fields):
    """Decides as another program would, and returns the receipt."""
    with raw_client(deployment.url) as raw:
        entry_id = raw.xadd(f"{deployment.namespace}:decisions", fields).decode()
        return json.loads(until(lambda: raw.get(f"{deployment.namespace}:receipt:{entry_id}"), PATIENCE))


def stored(deployment):
    """All that a real Redis holds for a deployment, by key."""
    with raw_client(deployment.url) as raw:
        found = stored_values(raw, deployment.namespace)
    assert found
    return found


def dead_letters(deployment):
    """The dead letters in a real Redis, each as text."""
    streams = [entries for key, entries in stored(deployment).items() if ":dead:" in key]
    return [repr(fields) for entries in streams for _, fields in entries]


class Listener(Channel):
    """Keeps the notices that it takes. `react(notice, notes)` comes first, and may refuse one by raising."""

    def __init__(self, react=None):
        self.react = react
        self.notices = []

    async def deliver(self, notice, notes):
        if self.react is not None:
            await asyncio.to_thread(self.react, notice, notes)
        self.notices.append(notice)

    @property
    def kinds(self):
        return [notice.kind for notice in self.notices]
