"""The app that `interlock worker` and `interlock serve` serve in the gateway's workload."""

import os

from interlock import App, Gateway, MCPTools

app = App(gateways=[Gateway("bench", [MCPTools(url=os.environ["BENCH_UPSTREAM"])], hold=600)])
