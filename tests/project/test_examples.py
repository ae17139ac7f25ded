"""Every example runs as a user would run it: no set-up and no input."""

import subprocess
import sys

import pytest

from tests import ROOT

EXAMPLES = ROOT / "examples"

TOO_MUCH = "Not run (approval_denied): a person rejected this call. Reason: too much"
OUTPUT = {
    "approve_with_edit": [
        "Waiting for approval: {'to': 'all@example.org', 'subject': 'Invoice'}",
        'A person changed this call before approving it. It ran with {"to":"billing@example.org","subject":"Invoice"}.',
        "Sent 'Invoice' to billing@example.org.",
    ],
    "bounded_audited": [
        "stopped by max_tool_calls after 2 calls",
        "call_denied wipe_logs",
        "call_started search",
        "call_started search",
        "whole trail: verified",
        "with a record removed: broken",
    ],
    "custom_channel": [
        "ticket 1 opened: restart {'service': 'billing'}",
        "ticket 1 closed: approved by alice",
        "run completed",
    ],
    "deploy_bot": [
        "Replaces every billing instance in staging with version 2.4.",
        "dana: approved",
        "billing 2.4 is in staging, approved by dana.",
        "Replaces every billing instance in production with version 2.4.",
        "dana: dana started this run and cannot decide its requests",
        "alice: 1 of 2 approvals",
        "bob: approved",
        "billing 2.4 is in production, approved by alice and bob.",
        "Replaces every billing instance in production with version 2.5.",
        "olga: approved by override",
        "billing 2.5 is in production, approved by olga.",
        "Not run (rule_denied): This service is frozen in production. Staging is open. (the rule freeze (version 1))",
    ],
    "gate_langgraph": ["paying 40", "refunded 40", TOO_MUCH],
    "gate_openai_agents": ["refunded 40", TOO_MUCH],
    "in_fastapi": [
        "token: customer:42 chat",
        "event: waiting",
        "refund {'order': 7}",
        "accepted",
        "Your refund is on its way.",
        "documented: True",
    ],
    "nightly": [
        "started twice, one run: True",
        "approved: The old exports are deleted.",
        "nobody came: Not run (human_input_timeout): nobody decided within 28800 seconds.",
    ],
    "ops_agent": [],  # it only declares an app, which test_procfile.py serves
    "plan_review": [
        "plan: drop: rejected",
        "plan: back_up, drop: approved",
        "backed up orders_2019",
        "dropped orders_2019",
        "The table is archived.",
    ],
    "questions": [
        "building 2.1",
        "Which region? Answer(value='eu')",
        "How many replicas? Answer(value=3)",
        "Roll out to 3 replicas in eu? Approve(arguments=None, always=False, note='', override=False, grant=None)",
        "rolling out 2.1 to 3 replicas in eu",
        "The release is done.",
    ],
    "rewind": ["checkpoints after: input, model, tool, model", "fork: We have 12.", "original: Sold out."],
}


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} | set(OUTPUT)))
def test_an_example_prints_what_it_should(name, tmp_path):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == OUTPUT.get(name), "an example's output belongs in OUTPUT"
