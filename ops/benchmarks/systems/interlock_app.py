"""The app that `interlock worker` serves during a trial."""

import os

from interlock import App, Retention

from .. import tally
from .interlock_agent import agent

keep = float(os.environ.get("BENCH_KEEP_SECONDS", 0))
app = App([agent], retention=Retention(payloads=keep / 2, runs=keep) if keep else Retention(cold_after=5))
tally.publish()
