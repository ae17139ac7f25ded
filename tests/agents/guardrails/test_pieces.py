import asyncio
import os
from random import Random

import pytest

from interlock import CallableGuardrail, Guardrail, GuardrailResult
from interlock.agents.guardrail import screen
from interlock.agents.pieces import SecretMasking, Sieve, checks_in_pieces
from interlock.agents.values.scrubbing import scrub
from interlock.guardrails import ForbiddenTerms, RedactPII, TopicGate
from interlock.guardrails.folding import fold
from tests.support.texts import EVERY_KIND, SECRETS, TERMS, cut_at_random, random_text

PROSE = (
    "Thanks for getting in touch. I have looked at the delivery, and it left our warehouse on Monday. It should be "
    "with you in 3 days, and if it is not, we will refund the $24.50 to your card. Is there anything else you need? "
)
A_TERM = ForbiddenTerms(TERMS)._terms
CHINESE = "\u60a8\u7684\u5305\u88f9\u5df2\u7ecf\u53d1\u51fa\uff0c\u9884\u8ba1\u4e09\u5929\u540e\u9001\u8fbe\u3002"


def pii(*kinds):
    return RedactPII(kinds, **{"phone_regions": ["US", "GB", "CN"]} if "phone" in kinds else {})


def without_threads(guardrail):
    """A thread for each piece would take most of these tests' time."""
    check, settled = guardrail.check, guardrail.settled

    async def acheck(text):
        return check(text)

    async def asettled(text):
        return settled(text)

    guardrail.acheck, guardrail.settled = acheck, asettled
    return guardrail


async def sifted(guardrails, pieces):
    sieve = Sieve(guardrails)
    return [await sieve.add(piece) for piece in pieces] + [await sieve.add("", last=True)]


CHAINS = {
    **{kind: lambda kind=kind: [pii(kind)] for kind in EVERY_KIND},
    "terms": lambda: [ForbiddenTerms(TERMS)],
    "secrets": lambda: [SecretMasking(SECRETS)],
    "all": lambda: [SecretMasking(SECRETS), pii(*EVERY_KIND), ForbiddenTerms(TERMS)],
    "terms first": lambda: [ForbiddenTerms(TERMS), pii("email"), pii("card", "phone")],
}


@pytest.mark.parametrize("chain", CHAINS)
def test_pieces_cut_at_random_join_to_the_checked_text_and_hold_nothing_that_it_lacks(chain):
    guardrails, random = [without_threads(each) for each in CHAINS[chain]()], Random(chain)

    async def trial():
        text = random_text(random)
        whole, shown = await screen(guardrails, text), await sifted(guardrails, cut_at_random(random, text))
        if whole.tripped:
            rewritten = await screen([each for each in guardrails if not isinstance(each, ForbiddenTerms)], text)
            assert rewritten.text.startswith("".join(shown)), text
            term = A_TERM.search(fold(rewritten.text))
            assert not term or len(fold("".join(shown))) <= term.start(), text
        else:
            assert "".join(shown) == whole.text, text
        return bool(whole.tripped or whole.rewritten_by), any(shown[:-1])

    async def trials():
        return [await trial() for _ in range(int(os.environ.get("INTERLOCK_TEST_TRIALS", 200)))]

    caught, streamed = zip(*asyncio.run(trials()), strict=True)
    assert sum(caught) >= 10
    assert sum(streamed) >= 120


@pytest.mark.parametrize(
    "text",
    [
        "It is 0,4111111111111111 of it",
        "Order: 4111111111111111 left",
        "Your order number is 415 555 2671 now",
        "That is 415 555 2671 EUR in all",
        "Call me, if you can, on 4155552671 today",
        "A red" + "\u200b " * 65 + "fox ran",
        "Two swordfishes, and \u304b\u304d\u3099 too",
    ],
    ids=range(7),
)
def test_context_that_changes_a_verdict_stays_with_it(text):
    for guardrail in map(without_threads, [pii("card"), pii("phone"), ForbiddenTerms(TERMS)]):
        whole, shown = guardrail.check(text), "".join(asyncio.run(sifted([guardrail], text)))
        assert shown == ((whole.text or text) if whole.passed else "A ")


def test_masking_in_pieces_is_the_masking_of_the_whole():
    secrets, text = ["hunter2", "t] and", "abab"], "hunter2 and aHVudGVyMg== ababab hunter"
    assert "".join(asyncio.run(sifted([SecretMasking(secrets)], text))) == scrub(text, secrets) != text


@pytest.mark.parametrize("text", [PROSE, CHINESE * 10], ids=["English", "Chinese"])
@pytest.mark.parametrize("guardrail", [RedactPII(), ForbiddenTerms(TERMS), SecretMasking(SECRETS)], ids=type)
def test_prose_is_held_back_by_a_few_words(guardrail, text):
    held = [end - guardrail.settled(text[:end]) for end in range(len(text))]
    assert sum(held) / len(held) < 15


class Lines(Guardrail):
    read = 0

    def check(self, text):
        return GuardrailResult(True, text=text.upper())

    def settled(self, text):
        self.read += len(text)
        return text.rfind("\n") + 1


def test_text_with_no_break_is_read_only_a_few_times_over():
    lines = without_threads(Lines())
    assert asyncio.run(sifted([lines], ["abcd"] * 50_000))[-1] == "ABCD" * 50_000
    assert lines.read < 6 * 200_000


@pytest.mark.parametrize("cut", [-1, 99, True, None, "2", ValueError("a private word")])
def test_a_guardrail_that_names_no_position_lets_nothing_out(cut, caplog):
    class Odd(Lines):
        def settled(self, text):
            if isinstance(cut, Exception):
                raise cut
            return cut

    assert asyncio.run(sifted([Odd()], ["one\n", "two\n"])) == ["", "", ""]
    assert "settled() of guardrail Odd" in caplog.text
    assert "private" not in caplog.text


def test_a_subclass_that_changes_the_check_must_declare_it_again():
    class Names(RedactPII):
        def find(self, text):
            return [(0, len(text), "name")]

    class Brands(ForbiddenTerms):
        timeout = 5

        def __init__(self):
            super().__init__(["acme"])

    kinds = [RedactPII, Brands, Lines, Names, TopicGate, CallableGuardrail]
    assert [checks_in_pieces(kind) for kind in kinds] == [True, True, True, False, False, False]
