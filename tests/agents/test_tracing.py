import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased

from interlock import Agent, Approve, CallableGuardrail, ModelError, Scope, Secret, Usage, tool
from tests.support.kit import StrictModel, calls, decide, mailer, pause, run
from tests.support.waiting import until


class Traces:
    def __init__(self, monkeypatch, **options):
        self.exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False, **options)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once in a process
        self.tracer = provider.get_tracer("test")

    def named(self, name):
        return until(lambda: [span for span in self.exporter.get_finished_spans() if span.name == name])[0]

    def text(self):
        return "".join(span.to_json() for span in self.exporter.get_finished_spans())


@pytest.fixture
def traces(monkeypatch):
    return Traces(monkeypatch)


def test_spans_nest_from_the_submitter_through_a_sub_agent_into_its_tool(traces):
    @tool(requires_confirmation=True)
    def look() -> str:
        with traces.tracer.start_as_current_span("query"):
            return "found"

    inner = Agent("inner", StrictModel(calls(("look", {}))), tools=[look])
    model = StrictModel(calls(("inner", {"input": "look"}), usage=Usage(input_tokens=7, output_tokens=2)))
    model.model = "m1"
    agent = Agent("ops", model, tools=[inner.as_tool("Looks.")])
    with traces.tracer.start_as_current_span("request"):
        paused = agent.run("go")
    agent.resume(True, scope=paused.interrupt.scope)

    names = ["request", "invoke_agent ops", "invoke_agent inner", "execute_tool look", "query"]
    line = [traces.named(name) for name in names]
    assert [span.parent.span_id for span in line[1:]] == [span.context.span_id for span in line[:-1]]
    assert len({span.context.trace_id for span in traces.exporter.get_finished_spans()}) == 1
    wait, chat = traces.named("wait approval"), traces.named("chat m1")
    assert (wait.parent.span_id, wait.attributes["interlock.request.outcome"]) == (line[2].context.span_id, "approved")
    assert line[1].start_time <= wait.start_time <= wait.end_time <= line[1].end_time
    assert (chat.kind, chat.attributes["gen_ai.usage.input_tokens"]) == (trace.SpanKind.CLIENT, 7)


def test_a_chat_span_names_its_conversation_if_it_has_one(traces, serve_real):
    client = serve_real(Agent("ops", StrictModel()))
    run(client, scope=Scope(session="s1"))
    run(client)
    chats = [span for span in traces.exporter.get_finished_spans() if span.name == "chat"]
    assert [span.attributes.get("gen_ai.conversation.id") for span in chats] == ["s1", None]


def test_a_retry_has_a_span_of_its_own_in_the_same_trace(traces, serve):
    client = serve(Agent("ops", StrictModel(None)))
    client.wait(client.retry(run(client).run_id))

    def both():
        spans = [span for span in traces.exporter.get_finished_spans() if span.name == "invoke_agent ops"]
        return len(spans) == 2 and spans

    first, second = (span.context for span in until(both))
    assert first.trace_id == second.trace_id and first.span_id != second.span_id


@pytest.mark.parametrize("opted_in", [False, True])
def test_no_content_is_sent_but_masked_arguments_on_request(secret_key, traces, serve_real, monkeypatch, opted_in):
    if opted_in:
        monkeypatch.setenv("INTERLOCK_TRACE_ARGUMENTS", '"1"')

    @tool
    def pay(to: str, token: Secret):
        raise ValueError("private failure")

    def polite(text):
        raise ValueError(text)

    model = StrictModel(calls(("pay", {"to": "payee", "token": "private token"})), "private answer")
    run(serve_real(Agent("ops", model, tools=[pay], output_guardrails=[CallableGuardrail(polite)])), "private input")

    assert traces.named("invoke_agent ops").attributes["error.type"] == "guardrail_tripped"
    assert traces.named("execute_tool pay").attributes["error.type"] == "ValueError"
    assert traces.named("guardrail polite").attributes["interlock.guardrail.outcome"] == "failed"
    assert "private" not in traces.text()
    assert ("payee" in traces.text()) is opted_in


def test_a_failed_model_call_is_an_error_without_its_message(traces, serve_real):
    class Failing:
        async def chat(self, messages, *, tools):
            raise ModelError("private reason")

    run(serve_real(Agent("ops", Failing())))
    assert traces.named("invoke_agent ops").status.status_code is trace.StatusCode.ERROR
    assert traces.named("chat").attributes["error.type"] == "model_error"
    assert "private" not in traces.text()


def test_a_sampler_keeps_or_drops_each_run_whole(monkeypatch, serve_real):
    traces = Traces(monkeypatch, sampler=ParentBased(TraceIdRatioBased(0.5)))
    client = serve_real(mailer("ann")[0])
    for _ in range(20):
        decide(client, pause(client), Approve())
    serve_real.stop()

    kept = {}
    for span in traces.exporter.get_finished_spans():
        kept.setdefault(span.context.trace_id, []).append(span.name)
    assert 0 < len(kept) < 20
    whole = ["chat", "chat", "execute_tool mail", "invoke_agent ops", "wait approval"]
    assert all(sorted(names) == whole for names in kept.values())


def test_one_trace_spans_separate_stages_and_a_worker_replaced_in_the_pause(fleet):
    model = fleet.start("traced", "--stages", "model")
    others = fleet.start("traced", "--stages", "guardrail,tool,approval")
    request = pause(fleet.client)
    others.terminate()
    others.wait()
    successor = fleet.start("traced", "--stages", "guardrail,tool,approval")
    assert decide(fleet.client, request, Approve()).final_output == "done"
    for worker in (model, successor):
        worker.terminate()
    for worker in (model, successor):
        worker.wait()

    spans = [json.loads(line) for line in fleet.effects()]
    assert sorted((span["name"], span["pid"]) for span in spans) == [
        ("chat", model.pid),
        ("chat", model.pid),
        ("execute_tool deploy", successor.pid),
        ("guardrail RedactPII", others.pid),
        ("invoke_agent ops", model.pid),
        ("wait approval", successor.pid),
    ]
    (root,) = (span for span in spans if span["parent_id"] is None)
    assert {span["context"]["trace_id"] for span in spans} == {root["context"]["trace_id"]}
    assert {span["parent_id"] for span in spans} == {None, root["context"]["span_id"]}


@pytest.mark.parametrize("first", ["", "import sys; sys.modules['opentelemetry'] = None"], ids=["installed", "missing"])
def test_a_run_imports_neither_the_tracing_sdk_nor_pydantic(first):
    """Other parts of OpenTelemetry are imported by redis-py, wherever they are installed."""
    script = """
import dataclasses, sys
from interlock import Agent, Secret, tool
from interlock.testing import ScriptedLLM
Order = dataclasses.make_dataclass("Order", [("token", Secret)])
@tool
def place(order: Order): ...
llm = ScriptedLLM([ScriptedLLM.tool_call("place", {"order": {"token": "abcd"}}), "[1]"])
assert Agent("ops", llm, tools=[place], output_type=list[int]).run("go").final_output == [1]
print([name for name in sys.modules if name.startswith(("opentelemetry.sdk.trace", "pydantic"))])
"""
    done = subprocess.run([sys.executable, "-c", first + script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
