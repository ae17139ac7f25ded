"""A run's last words, as the messages for its thread."""

from itertools import islice

from interlock.channels.slack import rich_text
from interlock.channels.slack.blocks import SECTION_LENGTH, Block, markup, section, sections
from interlock.channels.slack.posting import Forms
from interlock.channels.view.contents import run_url
from interlock.channels.view.markdown import MOST_MARKDOWN
from interlock.channels.view.narration import answer_of
from interlock.schemas.results import RunResult

_SECTIONS_PER_MESSAGE = 3
_MOST_MESSAGES = 10


def answer_messages(run: RunResult) -> list[Forms]:
    """One that Slack refuses gives way to a line that says where to read it."""
    link = run_url(run.run_id)
    see = f"See <{link}|the inbox>." if link else f"See `interlock show {run.run_id}`."
    messages = _messages(run)
    if len(messages) > _MOST_MESSAGES:
        messages[_MOST_MESSAGES:] = [[section(markup(f"*The rest is cut.* {see}"))]]
    return [
        (blocks, [section(markup(f"*Slack would not take this part of the answer.* {see}"))]) for blocks in messages
    ]


def _messages(run: RunResult) -> list[list[Block]]:
    text = answer_of(run)[:MOST_MARKDOWN]  # which is more than the messages hold
    if run.error is not None:
        ended = f"The run ended without an answer ({run.error.code}): "
        return [[rich_text.brief(run.error.message, SECTION_LENGTH, lead=ended)]]
    if isinstance(run.final_output, str) and text.strip():
        pages = rich_text.messages(text, _SECTIONS_PER_MESSAGE * SECTION_LENGTH)
        if found := [[page] for page in islice(pages, _MOST_MESSAGES + 1)]:
            return found
    blocks = sections(text)
    return [blocks[at : at + _SECTIONS_PER_MESSAGE] for at in range(0, len(blocks), _SECTIONS_PER_MESSAGE)]
