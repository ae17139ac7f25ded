"""A ready tool with which a model can ask a person."""

from interlock.agents.tools.context import Context
from interlock.agents.tools.tool import tool


@tool(interactive=True, idempotent=True)
async def ask_human(ctx: Context, question: str, options: list[str] | None = None) -> str:
    """Ask a person and wait for the answer. Use it when you need a fact or a choice that only they can give.

    Args:
        question: What to ask, complete enough to be answered on its own.
        options: The possible answers, if there are only a few.
    """
    return str(await (ctx.select(question, options) if options else ctx.input(question)))
