"""Model adapters. Each imports its provider's SDK only when it is constructed."""

from interlock.models.anthropic import Anthropic
from interlock.models.function import FunctionLLM
from interlock.models.limited import Limited
from interlock.models.openai import OpenAIChat, OpenAIResponses
from interlock.models.prices import Price

__all__ = ["Anthropic", "FunctionLLM", "Limited", "OpenAIChat", "OpenAIResponses", "Price"]
