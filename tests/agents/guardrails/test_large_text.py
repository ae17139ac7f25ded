"""Text shaped to make a careless pattern backtrack. At this size a quadratic one runs into the suite's timeout."""

import asyncio

import pytest

from interlock.agents.guardrail import Setting, screen
from interlock.guardrails import Citations, ForbiddenTerms, PromptInjection, RedactPII

UNITS = ["a", "4", " ", "a.", "a@", "'", "4444 ", "de89 ", "ssn", "ignore all ", "[source:", "http://", "\u0301\u0316"]
UNITS += ["\u4e2d", "\u4e2da", "http://a\u4e2d", "\u3010source:", "://", "a@a.bc:", "card 0 ", "0.", "f0-"]


@pytest.mark.parametrize("unit", UNITS, ids=ascii)
def test_the_end_of_a_long_repetitive_text_is_still_checked(unit):
    text = unit * (300_000 // len(unit)) + " , ann@example.com"

    async def results():
        return [text]

    kit = [PromptInjection(), Citations(), RedactPII(), ForbiddenTerms(["email"])]
    screening = asyncio.run(screen(kit, text, Setting(results)))
    assert (screening.rewritten_by, screening.tripped) == (("RedactPII",), "ForbiddenTerms")
    assert screening.text.endswith(" , [email]")
