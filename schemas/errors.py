"""Stable error codes, and the exceptions that carry them."""

from enum import StrEnum
from typing import NamedTuple, Self


class ErrorCode(StrEnum):
    """The values never change, so programs and alerts may match on them."""

    # A gate denied a call. The model reads the denial and the run goes on.
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    PERMISSION_DENIED = "permission_denied"
    SCOPE_MISSING = "scope_missing"
    BUDGET_EXCEEDED = "budget_exceeded"
    RATE_LIMITED = "rate_limited"
    APPROVAL_DENIED = "approval_denied"
    APPROVAL_STALE = "approval_stale"
    RULE_DENIED = "rule_denied"
    CHECK_FAILED = "check_failed"
    # A call went wrong. The model reads that too.
    TOOL_ERROR = "tool_error"
    TOOL_GAVE_UP = "tool_gave_up"
    # A run ended without an answer.
    GUARDRAIL_TRIPPED = "guardrail_tripped"
    LIMIT_EXCEEDED = "limit_exceeded"
    LIMIT_UNENFORCEABLE = "limit_unenforceable"
    CANCELLED = "cancelled"
    CALLER_GONE = "caller_gone"
    HUMAN_INPUT_TIMEOUT = "human_input_timeout"
    HUMAN_INPUT_FAILED = "human_input_failed"
    MODEL_ERROR = "model_error"
    CONTEXT_EXCEEDED = "context_exceeded"
    HOOK_FAILED = "hook_failed"
    WORKER_CRASHED = "worker_crashed"
    INTERNAL = "internal"
    # A caller was refused.
    TOO_LARGE = "too_large"
    INVALID_SCHEMA = "invalid_schema"
    INVALID_RULES = "invalid_rules"
    INVALID_STATE = "invalid_state"
    CONFIGURATION = "configuration"
    UNKNOWN_AGENT = "unknown_agent"
    UNKNOWN_GATEWAY = "unknown_gateway"
    UNKNOWN_POLICY = "unknown_policy"
    UNKNOWN_RUN = "unknown_run"
    UNKNOWN_REQUEST = "unknown_request"
    UNKNOWN_GRANT = "unknown_grant"
    UNKNOWN_FILE = "unknown_file"
    UNKNOWN_ROUTE = "unknown_route"
    BAD_REQUEST = "bad_request"
    UNAUTHENTICATED = "unauthenticated"
    FORBIDDEN = "forbidden"
    SESSION_BUSY = "session_busy"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"
    BACKLOG_FULL = "backlog_full"
    DAMAGED = "damaged"
    NEWER_FORMAT = "newer_format"
    REDIS_UNAVAILABLE = "redis_unavailable"
    COLD_STORE_UNAVAILABLE = "cold_store_unavailable"
    SERVER_UNREACHABLE = "server_unreachable"


class InterlockError(Exception):
    """The base of every error that Interlock raises. `code` says which."""

    code: ErrorCode = ErrorCode.INTERNAL
    run_id: str | None = None

    def __init__(self, message: str = "", *, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code

    def of_run(self, run_id: str) -> Self:
        self.run_id = run_id
        return self


class GuardrailTripwireError(InterlockError):
    """A guardrail blocked the run. Its `str` is the guardrail's message."""

    code = ErrorCode.GUARDRAIL_TRIPPED


class RunLimitExceeded(InterlockError):
    """The run used up a limit of its `RunPolicy`, or its turns."""

    code = ErrorCode.LIMIT_EXCEEDED


class RunCancelled(InterlockError):
    """The run was cancelled."""

    code = ErrorCode.CANCELLED


class HumanInputError(InterlockError):
    """A request to a person brought no usable answer."""

    code = ErrorCode.HUMAN_INPUT_FAILED


class HumanInputTimeoutError(HumanInputError):
    """Nobody answered before the deadline."""

    code = ErrorCode.HUMAN_INPUT_TIMEOUT


class HumanInputFailedError(HumanInputError):
    """The person declined to answer, or the code that answers for them failed."""


class SchemaError(InterlockError):
    """A schema, or a signature from which one is made, cannot be used."""

    code = ErrorCode.INVALID_SCHEMA


class RulesError(InterlockError):
    """A rules file cannot be used. The message names the line."""

    code = ErrorCode.INVALID_RULES


class StateError(InterlockError):
    """The operation does not fit what is stored: an unknown run, a busy session, a refused decision."""

    code = ErrorCode.INVALID_STATE


class ConfigurationError(InterlockError):
    """A setting is missing or wrong. The message names the fix."""

    code = ErrorCode.CONFIGURATION


class RedisUnavailableError(InterlockError):
    """Redis cannot be reached, or cannot take writes. `public` is the cause, in words that hold no address."""

    code = ErrorCode.REDIS_UNAVAILABLE

    def __init__(self, message: str = "", public: str = "") -> None:
        super().__init__(message)
        self.public = public


class ColdStoreError(InterlockError):
    """The cold store cannot be reached, refuses, or is too slow. Nothing is lost, so try again."""

    code = ErrorCode.COLD_STORE_UNAVAILABLE


class Trouble(NamedTuple):
    """Why Redis cannot be used, and what to do about it."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"


class ModelError(InterlockError):
    """A model call failed. With `retryable` the run tries again from a timer, after `retry_after` seconds if given.

    `busy` is back-pressure, such as a 429: the run waits it out, and uses up none of its attempts.
    """

    code = ErrorCode.MODEL_ERROR

    def __init__(
        self, message: str, *, retryable: bool = False, retry_after: float | None = None, busy: bool = False
    ) -> None:
        super().__init__(message)
        self.retryable = retryable or busy
        self.busy = busy
        self.retry_after = retry_after


class ContextExceededError(ModelError):
    """The request is too large for the model. `limit` is its context in tokens, if the provider has said."""

    code = ErrorCode.CONTEXT_EXCEEDED

    def __init__(self, message: str, *, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class RefusalError(ModelError):
    """The model or the provider's filter would not answer. `explanation` is model text, and passes the guardrails."""

    def __init__(self, message: str, *, explanation: str = "") -> None:
        super().__init__(message)
        self.explanation = explanation


class OutcomeUnknownError(InterlockError):
    """A tool raises this when it cannot tell whether its action happened. The call is then in doubt."""

    code = ErrorCode.TOOL_ERROR


_ENDING = (GuardrailTripwireError, RunLimitExceeded, RunCancelled, HumanInputTimeoutError, HumanInputFailedError)
_RUN_ERRORS = {kind.code: kind for kind in (*_ENDING, ModelError, ContextExceededError)}


def error_for(code: ErrorCode, message: str) -> InterlockError:
    """The exception that stands for a stored run error."""
    kind = _RUN_ERRORS.get(code)
    return kind(message) if kind else InterlockError(message, code=code)


class ToolServerError(ConfigurationError):
    """An MCP server cannot be reached. No call was sent."""

    retryable = True
