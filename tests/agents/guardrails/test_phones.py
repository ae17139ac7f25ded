import subprocess
import sys

import pytest

from interlock import ConfigurationError
from interlock.guardrails import RedactPII

REDACTOR = RedactPII(["card", "ssn", "iban", "email", " Phone"], phone_regions=["us", "GB ", "DE", "FR", "CN"])


@pytest.mark.parametrize(
    "marked",
    [
        "It is <+1 415 555 2671>.",
        "<+14155552671>, <+1 (555) 123-4567> or <+44 (0)20 7946 0958>",
        "Try <(415) 555-2671>, <415.555.2671> or <1-800-555-0199 ext. 12>",
        "Ann (<415-555-2671>) and Bob (<+49 30 901820>)",
        "<020 7946 0958> / <030 / 901820> / <01 42 68 53 00> / <06.12.34.56.78>",
        "<415-555-2671> <415-555-2672>",
        "We are on <415 555 2671> 24 hours a day",
        "Room 12 <415-555-2671>",
        "2027-01-15 10:30 <415-555-2671>",
        "Call me on <4155552671>",
        "Phone: <555-123-4567>",
        '{"phone_number": "<4155552671>", "id": 4155552671}',
        "tel:<+1-415-555-2671>",
        "For that order: <+1 415 555 2671>",
        "\u7535\u8bdd\uff1a<13800138000>\u3002",
        "\u8bf7\u6253<\uff11\uff13\uff18 \uff10\uff10\uff11\uff13 \uff18\uff10\uff10\uff10>\u8c22\u8c22",
        "<415\u2011555\u20112671> or <+1\u00a0415\u00a0555\u200b2671>",
    ],
)
def test_phone_numbers_are_redacted(marked):
    text = marked.replace("<", "").replace(">", "")
    expected = [part.partition(">")[0] for part in marked.split("<")[1:]]
    assert [(text[start:end], kind) for start, end, kind in REDACTOR.find(text)] == [(e, "phone") for e in expected]


@pytest.mark.parametrize(
    "text",
    [
        "Call on 2027-01-15, 15.01.2027, 01/15/2027 or 01.02.27 at 10:30:15",
        "We called in 2019-2024, from 09:00-17:30",
        "2027-01-15T10:30:00.123456+01:00 1799999999 1799999999123",
        "Order 4155552671, order #415-555-2671, ORD-415-555-2671, 112-4155552-6712345",
        "Call about invoice no. 4155552671. Your order number is 415 555 2671.",
        "$4155552671, $ 415 555 2671, 415 555 2671 \u20ac, 4,155,552,671.00, 2.125.552.671 EUR",
        "Contact 192.168.100.200 or 201.55.52.67:8080",
        "At +48.8566140, -122.4194155, up +12.5% to 415.5552671",
        "ISBN 978-0-306-40615-7, version 10.0.19045.3803, ZIP 94103-1234",
        "030.1234 5678.25 0.5551 2345.6789",
        "1 2 3 4 5 6 7 8 9 10 11 12",
        "https://example.com/items/4155552671?page=2",
    ],
)
def test_other_numbers_stay(text):
    assert REDACTOR.find(text) == []


def test_phones_are_asked_for_and_national_ones_count_in_the_given_regions():
    text = "(415) 555-2671, 020 7946 0958, +33 1 42 68 53 00"
    assert RedactPII().check(text).text is None
    assert RedactPII(["phone"]).check(text).text == "[phone], 020 7946 0958, [phone]"
    assert RedactPII(["phone"], phone_regions=["GB"]).check(text).text == "(415) 555-2671, [phone], [phone]"
    assert RedactPII(["phone"], phone_regions=[]).check(text).text == "(415) 555-2671, 020 7946 0958, [phone]"


@pytest.mark.parametrize(
    ("kinds", "regions", "error"),
    [(["phone"], ["UK"], "such as US or GB, not .'UK'"), (["phone"], "US", "a list"), (["card"], ["US"], "among")],
)
def test_bad_regions_are_refused(kinds, regions, error):
    with pytest.raises(ValueError, match=error):
        RedactPII(kinds, phone_regions=regions)


def test_the_library_is_needed_only_for_phones(monkeypatch):
    script = "import sys, interlock.guardrails as g; g.RedactPII().check('1'); sys.exit('phonenumbers' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    monkeypatch.setitem(sys.modules, "phonenumbers", None)
    with pytest.raises(ConfigurationError, match=r"pip install '\.\[phone\]'"):
        RedactPII(["phone"])
