"""Model adapters."""

from typing import TYPE_CHECKING

from interlock.schemas.lazy_names import on_demand

if TYPE_CHECKING:
    from interlock.models.anthropic import Anthropic
    from interlock.models.function import FunctionLLM
    from interlock.models.limited import Limited
    from interlock.models.openai import OpenAIChat, OpenAIResponses
    from interlock.models.prices import Price
else:
    __getattr__, __dir__ = on_demand(__name__, __name__)

__all__ = ["Anthropic", "FunctionLLM", "Limited", "OpenAIChat", "OpenAIResponses", "Price"]
