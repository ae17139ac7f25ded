"""A usage report, for a person or a spreadsheet."""

import sys

from interlock.channels.view.text import one_line
from interlock.cli.output.printing import long_table
from interlock.schemas.spending import UsageReport, UsageRow


def report_table(report: UsageReport) -> str:
    if not report.rows:
        return f"No usage from {report.since} through {report.until} (UTC)."
    rows = [(row.day, row.tenant, row.agent, row.model or "(tools)", *_counts(row)) for row in report.rows]
    total = "total", "", "", "", *_counts(report)
    return long_table("DAY TENANT AGENT MODEL CALLS INPUT CACHED OUTPUT COST", [*rows, total])


def _counts(of: UsageRow | UsageReport) -> tuple[object, ...]:
    return of.llm_calls, of.input_tokens, of.cached_tokens, of.output_tokens, f"{of.cost:.6f}"


def print_csv(report: UsageReport) -> None:
    """A file gets the names exactly, in UTF-8. A terminal would obey their control characters."""
    if sys.stdout.isatty():
        print(*map(one_line, report.to_csv().splitlines()), sep="\n")
    else:
        sys.stdout.buffer.write(report.to_csv().encode())
        sys.stdout.buffer.flush()
