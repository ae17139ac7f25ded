"""For the apps that a Fleet runs: side effects that a test can count, and latches that it can open."""

import os
from pathlib import Path

from tests.support.waiting import until

NAMESPACE = os.environ.get("INTERLOCK_NAMESPACE", "interlock")


def record(line):
    with open(Path(os.environ["TEST_FOLDER"], "effects"), "a") as effects:
        effects.write(f"{line}\n")


def hold_until_released(name):
    until(Path(os.environ["TEST_FOLDER"], f"released-{name}").exists, timeout=100)
