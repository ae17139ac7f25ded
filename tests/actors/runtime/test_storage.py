from interlock import Agent
from tests.support.kit import StrictModel, mail_tool, mails, pause, stored
from tests.support.servers import raw_client
from tests.support.waiting import until


def looping(name, steps):
    mail = mail_tool([], requires_confirmation=False)
    return Agent(name, StrictModel(*[mails("a" * 200)] * steps), tools=[mail], max_turns=steps + 1)


def test_storage_and_traffic_grow_linearly(serve_real):
    client = serve_real(looping("short", 200), looping("long", 400))
    with raw_client(serve_real.url) as raw:

        def cost_of(agent):
            before = raw.info("stats")["total_net_input_bytes"]
            result = client.wait(client.submit(agent, "go"), timeout=60)
            assert result.status == "completed"
            written = raw.info("stats")["total_net_input_bytes"] - before
            return written, sum(raw.memory_usage(key, samples=0) for key in raw.scan_iter(f"*{result.run_id}*"))

        for short, long in zip(cost_of("short"), cost_of("long"), strict=True):
            assert short < long < 2.5 * short


def test_a_queue_message_stays_small_whatever_the_history(serve_real):
    big = "x" * 100_000
    agent = Agent("ops", StrictModel(mails(big)), tools=[mail_tool([], requires_confirmation=False)])
    client = serve_real(agent, worker={"stages": ["approval"]})
    client.submit("ops", big)

    def queued_for(stage):
        found = stored(serve_real).items()
        lanes = (f":stream:{stage}:ops", f":backlog:{stage}:ops:default")
        return [entry for key, entries in found if key.endswith(lanes) for entry in entries or ()]

    for stage, following in (("guardrail", "model"), ("model", "tool"), ("tool", "model")):
        serve_real(agent, worker={"stages": [stage]})
        messages = until(lambda following=following: queued_for(following))
        assert max(len(repr(message)) for message in messages) < 1024


def test_a_waiting_run_never_expires(serve_real):
    client = serve_real(Agent("ops", StrictModel(mails("a")), tools=[mail_tool([])]))
    run_id = pause(client).run_id
    with raw_client(serve_real.url) as raw:
        assert {raw.ttl(key) for key in raw.scan_iter(f"*{run_id}*")} == {-1}
