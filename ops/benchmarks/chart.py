"""Draws approve-one's medians as an SVG for the docs."""

from collections.abc import Mapping
from html import escape
from typing import Any

from .errors import BenchError
from .report import number
from .systems import INTERLOCK

WORKLOAD = "approve-one"
NAMES = {
    "interlock": "Interlock",
    "langgraph-postgres": "LangGraph on Postgres",
    "langgraph-memory": "LangGraph, not durable",
    "dbos": "DBOS on Postgres",
    "openai-agents": "OpenAI Agents SDK",
}
PANELS = (("runs_per_s", "Runs a second", "more is better"), ("cpu_ms", "CPU ms a run", "less is better"))
MARGIN, LABELS, PANEL, BAR, TOP, ROW = 20, 200, 290, 225, 100, 32

# The chart has a background of its own, since a page's theme may differ from the one that the browser reports.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --quiet: #59636e; --ours: #0969da; --peer: #8c959f }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --quiet: #9198a1; --ours: #4493f8; --peer: #656c76 }
}
text { font: 14px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 16px }
.title, .heading, text.ours { font-weight: 600 }
.quiet { font-size: 12px; font-weight: 400; fill: var(--quiet) }
.paper { fill: var(--paper) }
rect.ours { fill: var(--ours) }
rect.peer { fill: var(--peer) }
"""


def draw(record: Mapping[str, Any]) -> str:
    """`record` is what --json saves."""
    try:
        results, cores = record["workloads"][WORKLOAD], int(record["machine"]["cores"])
        medians = {name: {key: float(row["medians"][key]) for key, *_ in PANELS} for name, row in results.items()}
        rounds = min(len(row["rounds"]) for row in results.values())
    except (KeyError, TypeError, ValueError, AttributeError):
        raise BenchError(f"the chart needs results of {WORKLOAD}, as --json saves them") from None
    width, height = LABELS + len(PANELS) * PANEL, TOP + ROW * len(medians) + 10
    note = f"Medians of {rounds} on {cores} cores. The model and the tool answer at once. CPU includes the database."
    parts = [
        f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
        f'<text class="title" x="{MARGIN}" y="32">Agent runs with one approval each</text>',
        f'<text class="quiet" x="{MARGIN}" y="52">{note}</text>',
    ]
    for column, (_, heading, hint) in enumerate(PANELS):
        words = f'{heading}<tspan class="quiet" dx="8">{hint}</tspan>'
        parts.append(f'<text class="heading" x="{LABELS + column * PANEL}" y="{TOP - 12}">{words}</text>')
    for row, system in enumerate(sorted(medians, key=lambda name: -medians[name]["runs_per_s"])):
        kind, y = "ours" if system == INTERLOCK.name else "peer", TOP + row * ROW
        parts.append(f'<text class="{kind}" x="{MARGIN}" y="{y + 16}">{escape(NAMES.get(system, system))}</text>')
        for column, (figure, *_) in enumerate(PANELS):
            x, value = LABELS + column * PANEL, medians[system][figure]
            length = BAR * value / max(each[figure] for each in medians.values())
            parts.append(f'<rect class="{kind}" x="{x}" y="{y}" width="{length:.1f}" height="22" rx="2"/>')
            parts.append(f'<text class="{kind}" x="{x + length + 6:.1f}" y="{y + 16}">{number(value)}</text>')
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
        "<title>Runs a second and CPU time a run, by system</title>",
        f"<style>{STYLE}</style>",
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
