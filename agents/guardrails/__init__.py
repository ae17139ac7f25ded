"""Ready guardrails. Their messages never quote the text that they block."""

from typing import TYPE_CHECKING

from interlock.schemas.lazy_names import on_demand

if TYPE_CHECKING:
    from interlock.agents.guardrail import is_remark, tool_results
    from interlock.guardrails.citations import Citations
    from interlock.guardrails.injection import PromptInjection
    from interlock.guardrails.judge import LLMJudge
    from interlock.guardrails.output_schema import OutputSchema
    from interlock.guardrails.pii import RedactPII
    from interlock.guardrails.terms import ForbiddenTerms, TopicGate
else:
    __getattr__, __dir__ = on_demand(__name__, __name__)

__all__ = [
    "Citations",
    "ForbiddenTerms",
    "LLMJudge",
    "OutputSchema",
    "PromptInjection",
    "RedactPII",
    "TopicGate",
    "is_remark",
    "tool_results",
]
