"""The names that `interlock` gives."""

from interlock.agent import Agent
from interlock.agents.callbacks import current_run_id
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.guardrail import CallableGuardrail, Guardrail, GuardrailResult
from interlock.agents.hooks import Hook
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.people import Person
from interlock.agents.policies import AllOf, ApprovalPolicy, Deny, Policy, RunPolicy, ToolEffect
from interlock.agents.retention import Retention
from interlock.agents.retriever import HybridRetriever, Retriever
from interlock.agents.tools.ask_human import ask_human
from interlock.agents.tools.context import Context, Review
from interlock.agents.tools.tool import Tool, ToolResponse, tool
from interlock.agents.values.secrets import Secret
from interlock.app import App
from interlock.broker.queue.streams_broker import StreamsBroker
from interlock.channels.terminal import cli_confirm
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import Client
from interlock.models.protocol import LLM
from interlock.schemas.asks import AskResult
from interlock.schemas.audit import verify_audit
from interlock.schemas.checkpoints import Checkpoint
from interlock.schemas.decisions import Answer, Approve, Grant, Receipt, Reject
from interlock.schemas.errors import (
    ColdStoreError,
    ConfigurationError,
    ContextExceededError,
    ErrorCode,
    GuardrailTripwireError,
    HumanInputError,
    HumanInputFailedError,
    HumanInputTimeoutError,
    InterlockError,
    ModelError,
    OutcomeUnknownError,
    RedisUnavailableError,
    RefusalError,
    RulesError,
    RunCancelled,
    RunLimitExceeded,
    SchemaError,
    StateError,
)
from interlock.schemas.events import Event
from interlock.schemas.files import File
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec, Usage
from interlock.schemas.requests import Interrupt, Option, PendingAction
from interlock.schemas.results import RunResult, RunSummary
from interlock.schemas.scope import Scope
from interlock.schemas.spending import UsageReport
from interlock.schemas.tenants import Tenant
from interlock.search import ConversationSearch, ConversationSearchTool, SearchHit

__all__ = [
    "LLM",
    "Agent",
    "AllOf",
    "Answer",
    "App",
    "ApprovalPolicy",
    "Approve",
    "AskResult",
    "AsyncClient",
    "CallableGuardrail",
    "Checkpoint",
    "Client",
    "ColdStoreError",
    "ConfigurationError",
    "Context",
    "ContextExceededError",
    "ConversationSearch",
    "ConversationSearchTool",
    "Deny",
    "ErrorCode",
    "Event",
    "File",
    "Gateway",
    "Grant",
    "Guardrail",
    "GuardrailResult",
    "GuardrailTripwireError",
    "Hook",
    "HumanInputError",
    "HumanInputFailedError",
    "HumanInputTimeoutError",
    "HybridRetriever",
    "InterlockError",
    "Interrupt",
    "LLMResponse",
    "MCPTools",
    "Message",
    "ModelError",
    "Option",
    "OutcomeUnknownError",
    "PendingAction",
    "Person",
    "Policy",
    "Receipt",
    "RedisUnavailableError",
    "RefusalError",
    "Reject",
    "Retention",
    "Retriever",
    "Review",
    "RulesError",
    "RunCancelled",
    "RunLimitExceeded",
    "RunPolicy",
    "RunResult",
    "RunSummary",
    "SchemaError",
    "Scope",
    "SearchHit",
    "Secret",
    "StateError",
    "StreamsBroker",
    "Tenant",
    "Tool",
    "ToolCall",
    "ToolEffect",
    "ToolResponse",
    "ToolSpec",
    "Usage",
    "UsageReport",
    "ask_human",
    "cli_confirm",
    "current_run_id",
    "tool",
    "verify_audit",
]
