import pytest

from interlock import Agent, Retention, RunSummary, Scope, StateError, tool
from tests.support.kit import PATIENCE, StrictModel, calls, decide, mail_tool, mailer, mails, pause, run, stored
from tests.support.waiting import until


def pages(read, id_of, size=2, **filters):
    found, after = [], None
    while page := read(after=after, limit=size, **filters):
        assert len(page) <= size
        found += page
        after = getattr(page[-1], id_of)
    return found


@pytest.fixture
def desk(serve, monkeypatch):
    """Two agents' runs for three tenants on two partitions, some waiting and some ended."""
    monkeypatch.setenv("INTERLOCK_PARTITIONS", "2")

    @tool(requires_confirmation=True)
    def page(who: str): ...

    pager = Agent(
        "pager 2", StrictModel(calls(("page", {"who": "x"}), ("mail", {"to": "y"}))), tools=[page, mail_tool([])]
    )
    client = serve(mailer("a")[0], pager)
    for n in range(12):
        scope = Scope(("acme", "acme\t2", "zeta 🙂")[n % 3], (None, "Ann", "bob", "ann")[n % 4])
        result = client.wait(client.submit("pager 2" if n % 5 < 2 else "ops", "go", scope=scope), timeout=PATIENCE)
        if n % 2:
            client.cancel(result.run_id)
    return client


def test_pages_of_runs_add_up_to_the_whole_under_every_filter(desk):
    everything = desk.runs(limit=None)
    assert len(everything) == 12 and all(type(each) is RunSummary for each in everything)
    assert [each.created_at for each in everything] == sorted((each.created_at for each in everything), reverse=True)
    for tenant in (None, "acme", "acme\t2", "nobody"):
        for user in (None, " ANN "):
            for agent in (None, "pager 2", "pager", "ops\tcancelled"):
                for status in (None, "interrupted", "cancelled"):
                    expected = [
                        each
                        for each in everything
                        if tenant in (None, each.scope.tenant)
                        and (user is None or each.scope.user in ("Ann", "ann"))
                        and agent in (None, each.agent)
                        and status in (None, each.status)
                    ]
                    filters = {"tenant": tenant, "user": user, "agent": agent, "status": status}
                    assert pages(desk.runs, "run_id", 3, **filters) == expected, filters


@pytest.mark.also_in_memory("list_page")
def test_pages_of_requests_add_up_to_the_whole_under_every_filter(desk):
    everything = desk.pending()
    assert len(everything) == 9
    for tenant in (None, "acme"):
        for agent in (None, "pager 2"):
            for name in (None, "mail", "page", "mai"):
                expected = [
                    each
                    for each in everything
                    if tenant in (None, each.scope.tenant) and agent in (None, each.agent)
                    if name in (None, each.tool_name)
                ]
                assert pages(desk.pending, "id", tenant=tenant, agent=agent, tool=name) == expected


def test_paging_goes_on_after_a_request_that_has_closed_since(serve):
    client = serve(mailer("a", "b", "c")[0])
    first, *others = run(client).interrupt.pendings
    client.decide(first.id, False, by="alice")
    assert client.pending(after=f" {first.id.upper()} ") == client.pending(tool="mail") == others


def test_a_page_that_cannot_be_placed_is_refused(serve):
    client = serve(mailer("a")[0])
    request = pause(client)
    with pytest.raises(StateError, match="after must be a run's id"):
        client.runs(after=request.id)
    for after in (request.run_id, 5):
        with pytest.raises(StateError, match="no request"):
            client.pending(after=after)
    with pytest.raises(ValueError, match="limit"):
        client.runs(limit=-1)
    assert client.runs(limit=0) == []


@pytest.mark.also_in_memory("list_page")
def test_a_run_is_listed_as_interrupted_for_as_long_as_its_sub_agent_waits(serve):
    def above(name, agent):
        model = StrictModel(calls((agent.name, {"input": "go"})))
        return Agent(name, model, tools=[agent.as_tool("Helps.")])

    client = serve(above("ops", above("middle", Agent("low", StrictModel(mails("a")), tools=[mail_tool([])]))))
    request = pause(client)
    assert {each.agent for each in client.runs(status="interrupted")} == {"ops", "middle", "low"}
    assert client.runs(status="running") == []
    decide(client, request, True)
    client.wait(request.root_run_id, timeout=PATIENCE)
    assert (client.runs(status="interrupted"), len(client.runs(status="completed"))) == ([], 3)


@pytest.mark.parametrize("size", [5, 2000, 20_000])
def test_a_summary_follows_its_run_whatever_the_answers_size(serve, size):
    agent = Agent("ops", StrictModel("é" * size))
    client = serve(agent)
    run_id = run(client, metadata={"ticket": "🙂"}).run_id
    assert [(each.status, each.metadata) for each in client.runs()] == [("completed", {"ticket": "🙂"})]
    serve(agent, retention=Retention(payloads=0.001))
    until(lambda: client.get(run_id).final_output is None)
    assert [(each.status, each.metadata) for each in client.runs()] == [("completed", {})]


def test_erasure_leaves_nothing_in_the_indexes(serve_real):
    client = serve_real(mailer("a")[0])
    pause(client, scope=Scope("acme", "ann"))
    serve_real.stop()
    assert [key for key in stored(serve_real) if key.endswith("-index")] != []
    assert client.tenants.erase("acme").runs == 1
    assert [key for key in stored(serve_real) if key.endswith("-index")] == []
