"""How long programs take from start to exit, beside importing only Redis's client."""

import statistics
import subprocess
import sys
import time

from ..errors import expect
from ..rig import Figures, Rig
from ..servers import INTERLOCK
from . import Workload

TIMES = 7
DECLARE = """
from interlock import Agent, App
from interlock.models import Anthropic, OpenAIResponses
App([Agent("one", OpenAIResponses("gpt-5")), Agent("other", Anthropic("claude-sonnet-4-5"))])
"""
COMMANDS = {
    "floor": [sys.executable, "-c", "import redis.asyncio, msgspec"],
    "pending": [str(INTERLOCK), "pending"],
    "declare": [sys.executable, "-c", DECLARE],
}


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    rig.server.start(rig.processes)
    environment = rig.processes.environment | {"REDIS_URL": rig.server.url}
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for name, command in list(COMMANDS.items()) * (TIMES + 1):
        began = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=rig.processes.folder)
        times[name].append(1000 * (time.perf_counter() - began))
        expect(f"what {name} gave", (done.returncode, done.stderr), (0, ""))
    ms = {name: statistics.median(each[1:]) for name, each in times.items()}
    return {f"{name}_ms": each for name, each in ms.items()} | {name: ms[name] / ms["floor"] for name in ms}


WORKLOAD = Workload(
    measure,
    columns={"floor_ms": "floor, ms", "pending": "pending / floor", "declare": "two providers / floor"},
    interlock_only=True,
)
