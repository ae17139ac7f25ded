from interlock import LLMResponse, Usage
from tests.support.kit import records
from tests.support.waiting import until


class Priced:
    """Gives one answer, at one price."""

    def __init__(self, cost=1.0, model="small", answer="done"):
        self.model, self.calls = model, 0
        self.reply = LLMResponse(
            content=answer, usage=Usage(input_tokens=7, output_tokens=3, cached_tokens=2, cost=cost)
        )

    async def chat(self, messages, *, tools):
        self.calls += 1
        return self.reply


def held(client, run_id):
    until(lambda: client.get(run_id).hold)
    return client.get(run_id)


def told(client, run_id):
    """How often its journal says that it is held, and that it is released."""
    return len(records(client, run_id, "run_held")), len(records(client, run_id, "run_released"))


def rows(client, tenant="default"):
    """Calls and cost by agent and model."""
    report = client.tenants.usage(tenant, since="yesterday")
    return {(row.agent, row.model): (row.llm_calls, row.cost) for row in report.rows}
