"""Model adapters. Each imports its provider's SDK only when it is constructed."""

from interlock.models.function import FunctionLLM
from interlock.models.limited import Limited
from interlock.models.openai import OpenAIChat

__all__ = ["FunctionLLM", "Limited", "OpenAIChat"]
