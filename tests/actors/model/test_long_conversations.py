"""Conversations that outgrow their model's context."""

import pytest

from interlock import (
    Agent,
    ContextExceededError,
    LLMResponse,
    Message,
    RefusalError,
    RunPolicy,
    Scope,
    ToolCall,
    Usage,
    tool,
)
from interlock.schemas.codec import encode
from tests.support.files import PDF
from tests.support.kit import calls, check_transcript, decide, mail_tool, mails, pause, records, run, stored
from tests.support.providers import FORBIDDEN, Claude, OpenAI

CHAT = Scope(user="ann", session="long")
FACT = "the locker's code is 4711"
FILLER = "Here is one more thing that I wanted to tell you about the week that we have had. "
PRICE = Usage(total_tokens=10, cost=0.5)


class SmallModel:
    """Refuses what does not fit. Its summaries keep the one fact, if they were given it."""

    def __init__(self, context=4000, reply=lambda messages: "Noted.", says_limit=True):
        self.context, self.reply, self.says_limit = context, reply, says_limit
        self.asked, self.summarised, self.refused = [], [], 0

    async def chat(self, messages, *, tools):
        check_transcript(messages)
        if len(encode([[each.content, each.tool_calls] for each in messages])) / 4 > self.context:
            self.refused += 1
            raise ContextExceededError("too long", limit=self.context if self.says_limit else None)
        if "You keep the record" in messages[0].content:
            self.summarised.append(messages[1].content)
            return LLMResponse(content=self.summary(messages[1].content), usage=PRICE)
        self.asked.append(messages)
        reply = self.reply(messages)
        return LLMResponse(content=reply, usage=PRICE) if isinstance(reply, str) else reply

    def summary(self, text):
        return f"Summary {len(self.summarised)}. {FACT if FACT in text else ''}"


def talk(client, turns):
    results = [run(client, f"{n}: {FACT if n == 3 else FILLER * 2}", scope=CHAT) for n in range(1, turns + 1)]
    assert {result.final_output for result in results} == {"Noted."}
    return results


def heard(llm):
    return "\n".join(message.content for message in llm.asked[-1])


def test_a_thousand_turns_fit_a_small_context_and_keep_an_early_fact(serve_real):
    llm = SmallModel()
    client = serve_real(Agent("ops", llm, "Be brief."))
    results = talk(client, 1000)
    assert 1000 / 60 < len(llm.summarised) < 1000 / 25
    assert llm.refused == 1
    assert f"user: 3: {FACT}" in llm.summarised[0]
    assert FACT in heard(llm)
    # Each turn is either in the view, or was given to exactly one summary.
    everything = "\n".join(["", *llm.summarised, heard(llm)]).replace("user: ", "")
    assert [everything.count(f"\n{n}: ") for n in range(1, 1001)] == [1] * 1000
    # Between summaries, each request begins with the whole of the one before.
    moved = sum(after[: len(before)] != before for before, after in zip(llm.asked, llm.asked[1:], strict=False))
    assert moved <= len(llm.summarised)
    assert sum(result.usage.cost for result in results) == 0.5 * (1000 + len(llm.summarised))
    assert len(client.sessions.load(scope=CHAT)) == 2000


@pytest.mark.also_in_memory("read_views")
def test_a_given_size_is_kept_to_without_a_refusal_and_a_summary_outlives_its_worker(serve):
    llm = SmallModel(1000)
    results = talk(serve(Agent("ops", llm, max_context_tokens=1000)), 20)
    made = len(llm.summarised)
    client = serve(Agent("ops", llm, max_context_tokens=1000))
    run(client, "And?", scope=CHAT)
    assert (llm.refused, len(llm.summarised), FACT in heard(llm)) == (0, made, True)
    [summary] = [record for result in results for record in records(client, result.run_id, "summary")]
    assert (summary.payload, summary.facts["cost"]) == ({"text": f"Summary 1. {FACT}"}, 0.5)


@pytest.mark.parametrize("how", [{"max_context_tokens": 1000}, {}, {"says_limit": False}], ids=str)
def test_a_message_that_cannot_fit_fails_and_costs_the_session_nothing(serve, how):
    llm = SmallModel(1000, says_limit=how.get("says_limit", True))
    client = serve(Agent("ops", llm, max_context_tokens=how.get("max_context_tokens")))
    talk(client, 5)
    failed = run(client, "START " + "log " * 100_000 + "END", scope=CHAT)
    assert (failed.status, failed.error.code) == ("failed", "context_exceeded")
    with pytest.raises(ContextExceededError, match="newest message"):
        failed.raise_for_error()
    assert run(client, "Sorry.", scope=CHAT).final_output == "Noted."
    assert all(words in heard(llm) for words in (f"3: {FACT}", "START log", "characters left out", "log END"))


def test_a_long_tool_loop_keeps_its_task_and_its_latest_result(serve):
    pages = []

    @tool(effect="read")
    def read(page: int) -> str:
        pages.append(page)
        return f"page {page}: " + "words " * (50_000 if page == 5 else 300) + f"end {page}"

    def reply(messages):
        assert messages[0] == Message("user", "Read it all.")
        assert not pages or messages[-1].content.endswith(f"end {pages[-1]}")
        assert not pages or ("left out" in messages[-1].content) == (pages[-1] == 5)
        return "Noted." if len(pages) == 60 else LLMResponse(tool_calls=[ToolCall("c", "read", {"page": len(pages)})])

    llm = SmallModel(2000, reply)
    result = run(serve(Agent("ops", llm, tools=[read], max_context_tokens=2000, max_turns=61)), "Read it all.")
    assert (result.final_output, result.error, pages, llm.refused) == ("Noted.", None, [*range(60)], 0)
    assert 1 <= len(llm.summarised) <= 12


@pytest.mark.parametrize("removal", ["clear", "prune", "clear during a wait"])
def test_what_is_removed_from_a_session_is_in_no_later_summary(serve_real, removal):
    llm = SmallModel(1000, lambda messages: mails("bo") if messages[-1].content.startswith("Mail") else "Noted.")
    client = serve_real(Agent("ops", llm, tools=[mail_tool([])], max_context_tokens=1000))
    talk(client, 12)
    request = pause(client, text="Mail. " + FILLER * 12, scope=CHAT)
    assert records(client, request.run_id, "summary") and FACT in heard(llm)
    if removal == "clear during a wait":
        client.sessions.clear(scope=CHAT)
    decide(client, request, True)
    if removal != "clear during a wait":
        client.sessions.prune(scope=CHAT, keep_last=0 if removal == "clear" else 4)
    run(client, "And?", scope=CHAT)
    assert FACT not in heard(llm)
    assert not [key for key, value in stored(serve_real).items() if ":session:" in key and "4711" in repr(value)]


@pytest.mark.parametrize("failure", [RefusalError("no"), None])
def test_a_conversation_goes_on_without_the_summary_that_the_model_would_not_write(serve, failure):
    class Unwilling(SmallModel):
        def summary(self, text):
            if failure:
                raise failure
            return " "

    llm = Unwilling(1000)
    talk(serve(Agent("ops", llm, max_context_tokens=1000)), 40)
    assert heard(llm).count("earlier messages are left out") == 1


def test_a_summary_counts_against_the_budget_and_is_not_made_again(serve):
    llm = SmallModel(1000)
    client = serve(Agent("ops", llm, max_context_tokens=1000, run_policy=RunPolicy(max_cost=0.5)))
    client.sessions.append_many([Message(role, FILLER * 2) for role in ("user", "assistant") * 9], scope=CHAT)
    assert run(client, scope=CHAT).stop_reason == "max_cost"
    assert (run(client, scope=CHAT).final_output, len(llm.summarised)) == ("Noted.", 1)


def test_a_history_function_chooses_the_messages_and_no_summary_sees_the_others(serve):
    async def without_the_fact(messages):
        return [message for message in messages[:-1] if FACT not in message.content] + messages[-1:]

    llm = SmallModel(1000)
    talk(serve(Agent("ops", llm, history=without_the_fact)), 40)
    assert FACT not in repr(llm.asked[3:])
    assert (llm.summarised, "40: " in heard(llm), "\n1: " in heard(llm)) == ([], True, False)


@pytest.mark.parametrize("history", [lambda _: [], lambda _: None, lambda _: ["hi"], lambda _: 1 / 0])
def test_a_history_function_that_fails_says_so(serve, history):
    error = run(serve(Agent("ops", SmallModel(), history=history))).error
    assert (error.code, "history function" in error.message) == ("hook_failed", True)


def test_a_retry_after_a_summary_sees_the_whole_session(serve):
    llm = SmallModel(1000, lambda messages: 1 / 0 if messages[-1].content == "Now!" and not mended else "Noted.")
    client, mended = serve(Agent("ops", llm, max_context_tokens=1000)), False
    talk(client, 20)
    failed = run(client, "Now!", scope=CHAT)
    run(client, "Meanwhile.", scope=CHAT)
    mended = True
    assert client.wait(client.retry(failed.run_id)).final_output == "Noted."
    assert (FACT in heard(llm), heard(llm).count("Now!"), "Meanwhile." in heard(llm)) == (True, 1, True)


@pytest.mark.parametrize("kind", [Claude, OpenAI])
def test_reasoning_is_sent_again_in_vain_only_once_for_each_summary(serve, kind):
    with kind() as server:
        client = serve(Agent("ops", server.model()))
        results = [run(client, FILLER * 4, scope=CHAT) for _ in range(60)]
    assert {result.final_output for result in results} == {"fine"}
    summaries = sum(len(records(client, result.run_id, "summary")) for result in results)
    assert 1 <= summaries <= 6
    assert len(server.refusals) <= summaries + 2
    assert "Hm." in str(server.requests[-1]) or "Hm." in str(server.requests[-2])


@pytest.mark.parametrize("source", ["user", "tool"])
@pytest.mark.parametrize("says_limit", [True, False])
def test_a_document_that_cannot_fit_costs_the_session_none_of_its_text(serve, source, says_limit):
    @tool(effect="read")
    def fetch():
        return PDF

    class Reader(SmallModel):
        async def chat(self, messages, *, tools):
            if any(message.files for message in messages):
                self.refused += 1
                raise ContextExceededError("too long", limit=self.context if says_limit else None)
            return await super().chat(messages, tools=tools)

    llm = Reader(40_000, lambda messages: calls(("fetch", {})) if messages[-1].content == "Fetch." else "Noted.")
    client = serve(Agent("ops", llm, tools=[fetch]))
    talk(client, 30)
    result = run(client, "Fetch.", scope=CHAT, files=[PDF] if source == "user" else [])
    assert result.stop_reason == ("context_exceeded" if source == "user" else "completed")
    talk(client, 1)
    refused = llm.refused
    talk(client, 1)
    assert (llm.refused, "Summary" in heard(llm), f"3: {FACT}" in heard(llm)) == (refused, False, True)


def test_a_retry_forgets_its_own_summary_of_what_has_been_cleared(serve):
    llm = SmallModel(1000, lambda messages: "Noted." if "Meanwhile." in repr(messages) else 1 / 0)
    client = serve(Agent("ops", llm, max_context_tokens=1000))
    client.sessions.append_many([Message(role, FACT + FILLER * 2) for role in ("user", "assistant") * 9], scope=CHAT)
    failed = run(client, "Now!", scope=CHAT)
    assert FACT in heard(llm)
    client.sessions.clear(scope=CHAT)
    run(client, "Meanwhile.", scope=CHAT)
    assert (client.wait(client.retry(failed.run_id)).final_output, FACT in heard(llm)) == ("Noted.", False)


def test_a_summary_that_was_cut_off_does_not_replace_the_one_before(serve):
    class Tiring(SmallModel):
        async def chat(self, messages, *, tools):
            reply = await super().chat(messages, tools=tools)
            is_late = reply.content.startswith("Summary 2")
            return LLMResponse(content="The user", truncated=True) if is_late else reply

    llm = Tiring(1000)
    talk(serve(Agent("ops", llm, max_context_tokens=1000)), 40)
    assert (len(llm.summarised) > 2, FACT in heard(llm)) == (True, True)


def test_a_learnt_size_gives_way_to_a_new_setting(serve):
    llm = SmallModel(1000)
    talk(serve(Agent("ops", llm)), 25)
    llm.context, made = 100_000, len(llm.summarised)
    talk(serve(Agent("ops", llm, max_context_tokens=100_000)), 25)
    assert len(llm.summarised) == made > 0


def test_a_history_function_that_keeps_the_last_messages_keeps_the_task_too(serve):
    llm = SmallModel(reply=lambda messages: "Noted." if len(llm.asked) == 6 else calls(("none", {})))
    assert run(serve(Agent("ops", llm, history=lambda messages: messages[-3:])), "Audit.").final_output == "Noted."
    assert {messages[0].content for messages in llm.asked} == {"Audit."}


def test_a_fork_does_not_send_what_was_refused(serve):
    with Claude() as server:
        client = serve(Agent("ops", server.model()))
        *_, last = [run(client, text, scope=CHAT).run_id for text in (FORBIDDEN, "Hello.")]
        assert client.wait(client.fork(last, client.history(last)[0])).final_output == "fine"
