"""A model that would never stop, held by a policy and a limit, and the audit trail that shows what it did."""

from interlock import Agent, Policy, RunPolicy, tool, verify_audit
from interlock.testing import ScriptedLLM


@tool(effect="read")
def search(query: str) -> str:
    """Search the logs."""
    return "nothing found"


@tool(effect="write")
def wipe_logs() -> str:
    """Delete the logs."""
    return "wiped"


searches = [ScriptedLLM.tool_call("search", {"query": f"error {number}"}) for number in range(10)]
agent = Agent(
    "sleuth",
    ScriptedLLM([ScriptedLLM.tool_call("wipe_logs", {}), *searches]),
    tools=[search, wipe_logs],
    policy=Policy(allow_effects={"read"}),
    run_policy=RunPolicy(max_tool_calls=2),
)
client = agent.client

result = client.wait(client.submit("sleuth", "Why did the job fail?"))
print(f"{result.status} by {result.stop_reason} after {result.usage.tool_calls} calls")
for record in client.journal(result.run_id):
    if record.kind in ("call_denied", "call_started"):
        print(record.kind, record.facts["tool"])

trail = client.audit(result.run_id)
print("whole trail:", "broken" if verify_audit(trail) else "verified")
del trail[2]
print("with a record removed:", "broken" if verify_audit(trail) else "verified")
