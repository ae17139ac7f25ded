"""Random texts, dense with what guardrails look for and with what changes their mind."""

EVERY_KIND = ["card", "ssn", "iban", "email", "phone"]
TERMS = [
    "swordfish",
    "red fox",
    "fox hunt club",
    "caf\u00e9 noir",
    "c++",
    "\u673a\u5bc6\u6587\u4ef6",
    "\u304b\u304d",
    "\uac00\ub098",
]
SECRETS = ["hunter2", 'p w"\u00fc/\U0001f511', "abab", "t] card", "\u5bc6\u7801\u4e00\u4e8c"]

_PRIVATE = [
    *("4111 1111 1111 1111", "4111111111111111", "3782 822463 10005", "501800000009", "9 0 0 0", "9000 00 0000 0001"),
    *("536-90-4399", "536 90 4399", "536904399", "536. 90. 4399", "536.90.4399", "5 3 6 9 0 4 3 9 9"),
    *("SSN is 536904399", "social security no. 536904399", "card, I think, 501800000009", "501800000009 is the card"),
    *("GB82 WEST 1234 5698 7654 32", "DE89370400440532013000", "gb 82 we st 1234 5698 7654 32", "NO93 8601 1117 947"),
    *(
        "ann@example.com",
        "o'neil+x@mail.example.org",
        "\u5f20\u4e09@\u4f8b\u5b50.\u4e2d\u56fd",
        "jose\u0301@example.es",
    ),
    *("+44 20 7946 0958", "(415) 555-2671", "415 555 2671 ext. 12", "4155552671", "020 7946 0958", "+ 1 415 555 2671"),
]
_CONTEXT = [
    *(
        "card",
        "cardigan",
        "Visa",
        "\u5361",
        "order",
        "order number is",
        "userId",
        "ssn",
        "social",
        "security",
        "version",
    ),
    *(
        "call",
        "phone:",
        "\u7535\u8bdd",
        "$",
        "\u20ac",
        "EUR",
        "x",
        "ext.",
        "0,",
        "7,",
        ").",
        "12",
        "0",
        "2027-01-15",
        "10:30",
    ),
    *(
        "https://",
        "git@github.com:a/b.git",
        "root@",
        "@",
        ":~",
        "123e4567-e89b-12d3-a456-426614174000",
        "is",
        "be",
        "at",
    ),
    *(
        "sword",
        "fish",
        "red",
        "fox",
        "hunt",
        "\u673a\u5bc6",
        "\u304b",
        "\u304c\u304d",
        "\uac00\ub09c",
        "hunter",
        "ab",
        "aHVudGVyMg==",
    ),
    *(
        "the parcel left on Monday",
        "thank you",
        "\u60a8\u7684\u5305\u88f9\u5df2\u53d1\u51fa",
        "\U0001f469\u200d\U0001f4bb",
        "\u0e01\u0e34\u0e19",
    ),
]
_GAPS = [
    *" " * 14,
    "",
    "",
    "\n",
    ", ",
    ",",
    ". ",
    ".",
    "-",
    "  ",
    " - ",
    ": ",
    "\\n",
    "\u3002",
    "\uff0c",
    "\u2014",
    "\u200b",
    '"',
    " (",
    "/",
]
_NOISE = ["\u200b", "\u0301", "\u00ad", "\ufe0f", "*", " ", "\n", "\\n", "\u00a0", "\u3099", "\u200b" * 150]
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def random_text(random):
    parts = []
    for _ in range(random.randint(3, 14)):
        part = random.choice(random.choices([_PRIVATE, _CONTEXT, TERMS, SECRETS], [8, 20, 1, 2])[0])
        if random.random() < 0.15:
            at = random.randint(0, len(part))
            part = part[:at] + random.choice(_NOISE) + part[at:]
        part += random.choice(_GAPS)
        parts.append(part.translate(_FULL_WIDTH) if random.random() < 0.1 else part)
    return "".join(parts)


def cut_at_random(random, text):
    places = sorted(random.sample(range(len(text)), min(len(text), random.choice([3, 20, 60]))))
    return [text[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]
