"""Interlock: a runtime for AI agents whose risky actions wait for a person."""

from interlock.agent import Agent
from interlock.agents.callbacks import current_run_id
from interlock.agents.context import Context
from interlock.agents.guardrail import CallableGuardrail, Guardrail, GuardrailResult
from interlock.agents.policies import ApprovalPolicy, Policy, RunPolicy, ToolEffect
from interlock.agents.secrets import Secret
from interlock.agents.tool import Tool, ToolResponse, tool
from interlock.app import App
from interlock.broker.async_client import AsyncClient
from interlock.broker.client import Client
from interlock.broker.streams_broker import StreamsBroker
from interlock.models.protocol import LLM
from interlock.schemas.decisions import Answer, Approve, Receipt, Reject
from interlock.schemas.errors import (
    ConfigurationError,
    ErrorCode,
    GuardrailTripwireError,
    HumanInputError,
    HumanInputFailedError,
    HumanInputTimeoutError,
    InterlockError,
    ModelError,
    OutcomeUnknownError,
    RedisUnavailableError,
    RunCancelled,
    RunLimitExceeded,
    SchemaError,
    StateError,
)
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec, Usage
from interlock.schemas.requests import Interrupt, PendingAction
from interlock.schemas.results import RunResult
from interlock.schemas.scope import Scope

__all__ = [
    "LLM",
    "Agent",
    "Answer",
    "App",
    "ApprovalPolicy",
    "Approve",
    "AsyncClient",
    "CallableGuardrail",
    "Client",
    "ConfigurationError",
    "Context",
    "ErrorCode",
    "Guardrail",
    "GuardrailResult",
    "GuardrailTripwireError",
    "HumanInputError",
    "HumanInputFailedError",
    "HumanInputTimeoutError",
    "InterlockError",
    "Interrupt",
    "LLMResponse",
    "Message",
    "ModelError",
    "OutcomeUnknownError",
    "PendingAction",
    "Policy",
    "Receipt",
    "RedisUnavailableError",
    "Reject",
    "RunCancelled",
    "RunLimitExceeded",
    "RunPolicy",
    "RunResult",
    "SchemaError",
    "Scope",
    "Secret",
    "StateError",
    "StreamsBroker",
    "Tool",
    "ToolCall",
    "ToolEffect",
    "ToolResponse",
    "ToolSpec",
    "Usage",
    "current_run_id",
    "tool",
]
