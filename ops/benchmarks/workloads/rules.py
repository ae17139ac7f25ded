"""approve-one with 200 rules and with none, in turns on the same processes."""

import json
from statistics import mean

from interlock import Client

from ..driver import approve_for
from ..rig import Figures, Rig
from . import Workload

TURNS = 8
# Half are about the tool that is called, so that their arguments have to be looked at.
CONDITIONS = (
    'tool == "release" && args.service == "service-x{n}"',
    'tool == "release" && args.service.startsWith("prod-{n}") && !(user in ["ann", "bob"])',
    'tool == "send_mail_{n}" && "fetch_page" in called',
    'tool.startsWith("crm_{n}") && args.query.matches("(?i)drop +table")',
)


def rules(count: int) -> str:
    """The last one asks for approval of every release."""
    unmatched = [{"name": f"rule-{n}", "when": CONDITIONS[n % 4].format(n=n), "deny": "No."} for n in range(count - 1)]
    matched = [{"name": "releases", "when": 'tool == "release"', "approval": {}}]
    return json.dumps({"rules": unmatched + matched if count else []})


def measure(rig: Rig) -> Figures:
    rig.start(rig.shape)
    assert rig.server is not None
    found: dict[int, list[Figures]] = {0: [], 200: []}
    with Client(rig.server.url) as client:
        for count in [0, 200, 200, 0] * (TURNS // 2):
            client.rules.apply(rules(count), by="bench")
            rig.drive(approve_for, 0.3)  # workers compile them
            with rig.metered() as figures:
                rig.drive(approve_for, rig.options.seconds / TURNS)
            found[count].append(figures)
    without, ruled = ({name: mean(each[name] for each in trials) for name in trials[0]} for trials in found.values())
    return ruled | {
        "plain_runs_per_s": without["runs_per_s"],
        "plain_cpu_ms": without["cpu_ms"],
        "kept_percent": 100 * ruled["runs_per_s"] / without["runs_per_s"],
    }


WORKLOAD = Workload(
    measure,
    columns={
        "plain_runs_per_s": "runs/s, no rules",
        "runs_per_s": "200 rules",
        "kept_percent": "% kept",
        "plain_cpu_ms": "CPU ms, no rules",
        "cpu_ms": "200 rules",
    },
    interlock_only=True,
)
