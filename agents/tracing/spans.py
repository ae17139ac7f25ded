"""A run's OpenTelemetry spans, under the GenAI names. They hold no text of a user, a model or an exception.

No process sees a whole run. So the ids of its `invoke_agent` span are worked out from the run's id, every worker hangs
its spans under those, and the worker that ends the run sends that span itself.
"""

import copy
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from interlock.agents.callbacks import call_within
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.errors import InterlockError
from interlock.schemas.journal import Kind, Record
from interlock.schemas.messages import Usage
from interlock.schemas.run import Call, Relative, Run, RunStatus
from interlock.schemas.text import unquoted

_NS_PER_MS = 1_000_000
_FLUSH_SECONDS = 3
_PROVIDERS = {"OpenAIChat": "openai", "OpenAIResponses": "openai", "Anthropic": "anthropic"}
_session: ContextVar[str | None] = ContextVar("interlock_traced_session", default=None)


class _RunIds(IdGenerator):
    """Each retry of a run has a span of its own, in the same trace."""

    def __init__(self, run: Run | Relative) -> None:
        self._run_id = run.id
        self._retry = [run.retry.after] if isinstance(run, Run) and run.retry else []

    def generate_trace_id(self) -> int:
        return int(fingerprint("trace", self._run_id), 16)

    def generate_span_id(self) -> int:
        return int(fingerprint("span", self._run_id, *self._retry)[:16], 16)


class OpenSpan:
    """What is learnt while a span is open."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def failed(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(StatusCode.ERROR)

    def used(self, usage: Usage) -> None:
        self._span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
        self._span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
        self._span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)

    def judged(self, outcome: str) -> None:
        self._span.set_attribute("interlock.guardrail.outcome", outcome)


class Spans:
    def __init__(self, provider: TracerProvider, tracer: Tracer) -> None:
        self._provider = provider
        self._tracer = tracer

    @contextmanager
    def within(self, run: Run) -> Iterator[None]:
        """Makes the run's span the current one."""
        own = trace.get_current_span(self._under(run, [*run.ancestors, run]))
        token = _session.set(run.scope.session)
        try:
            with trace.use_span(own, record_exception=False, set_status_on_exception=False):
                yield
        finally:
            _session.reset(token)

    def chat(self, llm: object) -> AbstractContextManager[OpenSpan]:
        model, kind = getattr(llm, "model", None), type(llm).__name__
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": _PROVIDERS.get(kind, kind)}
        attributes |= _known({"gen_ai.conversation.id": _session.get()})
        if not isinstance(model, str):
            return self._open("chat", attributes, SpanKind.CLIENT)
        return self._open(f"chat {model}", attributes | {"gen_ai.request.model": model}, SpanKind.CLIENT)

    def tool(self, call: Call, masked_arguments: dict[str, Any]) -> AbstractContextManager[OpenSpan]:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.id,
        }
        if unquoted(os.environ.get("INTERLOCK_TRACE_ARGUMENTS", "")).lower() in ("1", "true"):
            attributes["gen_ai.tool.call.arguments"] = dumps(masked_arguments)
        return self._open(f"execute_tool {call.tool}", attributes)

    def guardrail(self, name: str) -> AbstractContextManager[OpenSpan]:
        return self._open(f"guardrail {name}", {"interlock.guardrail.name": name})

    def committed(self, run: Run, records: Iterable[Record], closed: Iterable[str]) -> None:
        """Sends the spans that a commit has ended. `closed` lists its settled requests, in order."""
        listings = iter(closed)
        for record in records:
            if record.kind is Kind.REQUEST_SETTLED:
                self._send_wait(run, record, opened_at=int(next(listings).partition(" ")[0]))
            elif record.kind is Kind.RUN_ENDED:
                self._send_run(run, ended_at=record.at)

    async def flush(self) -> None:
        """A worker's process exits without running the SDK's own exit handler."""
        with suppress(TimeoutError):
            await call_within(_FLUSH_SECONDS, self._provider.force_flush)

    @contextmanager
    def _open(self, name: str, attributes: dict[str, str], kind: SpanKind = SpanKind.INTERNAL) -> Iterator[OpenSpan]:
        with self._tracer.start_as_current_span(
            name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            opened = OpenSpan(span)
            try:
                yield opened
            except Exception as error:
                opened.failed(str(error.code) if isinstance(error, InterlockError) else type(error).__name__)
                raise

    def _send_wait(self, run: Run, settled: Record, opened_at: int) -> None:
        facts = settled.facts
        attributes = {
            "interlock.request.id": facts["request"],
            "interlock.request.outcome": facts["outcome"],
            "gen_ai.tool.name": facts.get("tool"),
        }
        self._tracer.start_span(
            f"wait {facts['request_kind']}",
            self._under(run, [*run.ancestors, run]),
            attributes=_known(attributes),
            start_time=opened_at * _NS_PER_MS,
        ).end(max(opened_at, settled.at) * _NS_PER_MS)

    def _send_run(self, run: Run, ended_at: int) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.agent,
            "gen_ai.conversation.id": run.scope.session,
            "interlock.run.id": run.id,
            "interlock.run.status": run.status.value,
            "interlock.tenant": run.scope.tenant,
        }
        began = run.retry.at if run.retry else run.created_at
        tracer = copy.copy(self._tracer)
        tracer.id_generator = _RunIds(run)
        span = tracer.start_span(
            f"invoke_agent {run.agent}",
            self._under(run, run.ancestors),
            attributes=_known(attributes),
            start_time=began * _NS_PER_MS,
        )
        if run.error is not None and run.status is not RunStatus.CANCELLED:
            OpenSpan(span).failed(run.error.code.value)
        span.end(max(began, ended_at) * _NS_PER_MS)

    def _under(self, run: Run, lineage: Iterable[Run | Relative]) -> Context:
        """The context inside the spans of these runs, the root first, as the sampler will have them."""
        context = TraceContextTextMapPropagator().extract(run.trace, Context())
        for each in lineage:
            ids, parent = _RunIds(each), trace.get_current_span(context).get_span_context()
            trace_id = parent.trace_id if parent.is_valid else ids.generate_trace_id()
            sampling = self._tracer.sampler.should_sample(context, trace_id, f"invoke_agent {each.agent}")
            sampled = sampling.decision is Decision.RECORD_AND_SAMPLE
            flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
            own = SpanContext(trace_id, ids.generate_span_id(), False, flags, sampling.trace_state)
            context = trace.set_span_in_context(NonRecordingSpan(own), Context())
        return context


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def of_global_provider() -> Spans | None:
    return _of(trace.get_tracer_provider())


@lru_cache(maxsize=1)
def _of(provider: trace.TracerProvider) -> Spans | None:
    if not isinstance(provider, TracerProvider):
        return None
    tracer = provider.get_tracer("interlock")
    return Spans(provider, tracer) if isinstance(tracer, Tracer) else None  # OTEL_SDK_DISABLED gives another kind
