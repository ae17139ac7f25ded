"""What a server's reason for ending a reply means. One list serves all APIs, since gateways mix their reasons."""

from collections.abc import Mapping
from typing import Any

from interlock.schemas.errors import ModelError, RefusalError

_FOR_CALLS = frozenset({"tool_calls", "tool_call", "tool_use", "function_call"})
_COMPLETE = _FOR_CALLS | {"stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed"}
_OUT_OF_TOKENS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "pause_turn"}
)
_FILTERED = frozenset(
    {"content_filter", "content_filtered", "refusal", "safety", "prohibited_content", "blocklist", "spii", "sensitive"}
    | {"recitation", "guardrail_intervened"}
)
_TOKEN_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")


def is_truncated(reason: str | None, *, has_calls: bool, explanation: object = None) -> bool:
    """False for a reply that is known to be complete, and True at the token limit. Any other is a `ModelError`."""
    known = (reason or "").lower()
    if known in _OUT_OF_TOKENS:
        return True
    if known.partition(":")[0] in _FILTERED:  # Gemini adds its own reason
        raise refusal(str(explanation or ""))
    if not reason:  # also in one piece: that is how a gateway passes on a stream that broke behind it
        problem = "it ended with no finish reason"
    elif known not in _COMPLETE:
        problem = f"it ended with the reason {reason!r:.80}"
    elif known in _FOR_CALLS and not has_calls:
        problem = f"it ended with the reason {reason!r}, but holds no call"
    else:
        return False
    raise incomplete(problem)


def refusal(explanation: str) -> RefusalError:
    return RefusalError("the model or the provider's content filter refused to answer", explanation=explanation)


def incomplete(problem: str) -> ModelError:
    return ModelError(f"the model's reply is not known to be complete: {problem}", retryable=True)


def standing_reason(earlier: str | None, later: str | None, *, wrote: bool) -> str | None:
    """A stream's reason after one more event. Nothing undoes a failure, and more output undoes a clean end."""
    if earlier and earlier.lower() not in _COMPLETE:
        return earlier
    return later or (None if wrote else earlier)


def token_limits(request: Mapping[str, Any]) -> list[object]:
    """vLLM gives the reason "tool_calls" for a call that one of these cut off, and may write `{}` for its arguments."""
    return [request[name] for name in _TOKEN_LIMITS if request.get(name)]
