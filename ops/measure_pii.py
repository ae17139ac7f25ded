"""Measures RedactPII: `python -m ops.measure_pii [FILE] [--samples N] [--phones REGIONS]`.

Each line of FILE is `{"text": ..., "spans": [[kind, start, end], ...]}`, with Presidio's names for the kinds.
"""

import argparse
import json
import struct
import time
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from interlock.guardrails import RedactPII

KINDS = {"CREDIT_CARD": "card", "US_SSN": "ssn", "IBAN_CODE": "iban", "EMAIL_ADDRESS": "email"}
PHONES = {"PHONE_NUMBER": "phone"}
_DATES = ("%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%y", "%Y%m%d-%H%M%S", "%d %m %Y")


def _uuid(random: Random) -> uuid.UUID:
    return uuid.UUID(int=random.getrandbits(128), version=4)


TECHNICAL: dict[str, Callable[[Random], object]] = {
    "float from 0 to 1": lambda r: r.random(),
    "float from -1e6 to 1e6": lambda r: r.uniform(-1e6, 1e6),
    "float of random bits": lambda r: struct.unpack("d", r.randbytes(8))[0],
    "float with an exponent": lambda r: f"{r.lognormvariate(0, 20):.15e}",
    "float with a decimal comma, below 1": lambda r: str(r.random()).replace(".", ","),
    "row of floats": lambda r: " ".join(f"{r.uniform(0, 1e4):.{r.choice((2, 4, 8))}f}" for _ in range(4)),
    "UUID": _uuid,
    "UUID in capitals and braces": lambda r: f"{{{_uuid(r)}}}".upper(),
    "UUID without dashes": lambda r: _uuid(r).hex,
    "timestamp in ms, us or ns": lambda r: r.randrange(10**18, 2 * 10**18) // r.choice((1, 10**3, 10**6)),
    "snowflake id": lambda r: r.randrange(10**17, 2 * 10**18),
    "SHA-256": lambda r: r.randbytes(32).hex(),
    "version": lambda r: f"pkg@{r.randrange(200)}.{r.randrange(30)}.{r.randrange(9999)}-rc.{r.randrange(9)}",
    "IPv4 address and port": lambda r: f"{'.'.join(map(str, r.randbytes(4)))}:{r.randrange(65536)}",
    "date and time": lambda r: time.strftime(r.choice(_DATES), time.gmtime(r.randrange(2 * 10**9))),
    "timestamp in seconds": lambda r: r.randrange(10**9, 2 * 10**9),
    "price": lambda r: f"${r.uniform(0, 1e10):,.2f}".replace(",", r.choice((",", " ", ""))),
    "order number": lambda r: (
        f"{r.choice(('Order ', 'order #', 'ORD-'))}{r.randrange(200, 999)}-{r.randrange(10**7):07}"
    ),
}


def altered(make: Callable[[Random], object], samples: int, redactor: RedactPII) -> int:
    random, check = Random(0), redactor.check
    return sum(check(str(make(random))).text is not None for _ in range(samples))


def score(rows: list[dict[str, Any]], kinds: dict[str, str], redactor: RedactPII) -> Counter[str]:
    """A span is caught if all of it is replaced. A replacement is right if it is exactly a span of its kind."""
    counts: Counter[str] = Counter()
    for row in rows:
        labelled = {(start, end, kinds[kind]) for kind, start, end in row["spans"] if kind in kinds}
        found = redactor.find(row["text"])
        counts.update(labelled=len(labelled), replaced=len(found), right=len(labelled.intersection(found)))
        counts["caught"] += sum(any(a <= start and end <= b for a, b, _ in found) for start, end, _ in labelled)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--samples", type=int, default=0, help="how many of each kind of technical text to try")
    parser.add_argument("--phones", metavar="REGIONS", help="measure phone numbers instead, such as US,GB")
    options = parser.parse_args()
    kinds = PHONES if options.phones else KINDS
    redactor = RedactPII(kinds.values(), phone_regions=options.phones.split(",") if options.phones else None)
    if options.file:
        rows = [json.loads(line) for line in options.file.read_bytes().splitlines() if line.strip()]
        for name, part in (("odd lines", rows[::2]), ("even lines", rows[1::2]), ("all", rows)):
            print(
                f"{name}:",
                "recall {caught}/{labelled}, precision {right}/{replaced}".format_map(score(part, kinds, redactor)),
            )
    elif options.samples < 1:
        parser.error("give a file, or --samples")
    for name, make in TECHNICAL.items() if options.samples > 0 else ():
        print(f"{name}: {altered(make, options.samples, redactor)} of {options.samples} altered", flush=True)


if __name__ == "__main__":
    main()
