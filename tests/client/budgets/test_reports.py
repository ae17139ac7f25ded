"""The report and held runs, as Python, the command line, HTTP, the inbox and the metrics show them."""

import csv
import io
import json
from datetime import UTC, date, datetime, timedelta, timezone

import httpx
import pytest
from typer.testing import CliRunner

from interlock import Agent, Client, Scope, StateError
from interlock.cli.main import program
from interlock.schemas.periods import period
from tests.channels.inbox.conftest import Visitor
from tests.channels.metrics.scraping import Scrape, serving
from tests.channels.web.served import PLAIN_HTTP
from tests.client.budgets.kit import Priced, held
from tests.conftest import Deployment
from tests.support.kit import PATIENCE
from tests.support.waiting import until

FORMULAS = ["=1+1", "+x", "-x", "@x", "\tx", "\rx", " =1", "'x"]
ODD_NAME = 'zoë 🙂, "b";=1\nc'
TODAY = date(2027, 3, 15)


@pytest.fixture(scope="module")
def shop(redis_server):
    agents = Agent("ops", Priced(0.00000015)), Agent("odd", lambda scope: Priced(1, scope.tenant))
    with pytest.MonkeyPatch.context() as patch, Deployment(redis_server.url, "usage-reports") as shop:
        patch.setenv("dramatiq_worker_timeout", "20")
        patch.setenv("INTERLOCK_PARTITIONS", "3")
        shop.client = client = shop(*agents)
        for agent, tenant in [
            ("ops", "acme"),
            ("ops", "acme"),
            *(("odd", each) for each in ("acme", ODD_NAME, *FORMULAS)),
        ]:
            client.wait(client.submit(agent, "go", scope=Scope(tenant)), timeout=PATIENCE)
        with serving(shop.app) as shop.server:
            yield shop


def command(shop, *arguments, status=0):
    done = CliRunner().invoke(program(), [*arguments, "--redis-url", shop.url, "--namespace", shop.namespace])
    assert done.exit_code == status, done.output
    return (done.stdout_bytes + done.stderr_bytes).decode()


def get(shop, path, right="audit", **token):
    secret = shop.client.tokens.create("ann", rights=[right], tenant="acme", **token).secret
    return httpx.get(f"{shop.server.url}/v1{path}", headers={"Authorization": f"Bearer {secret}"}, **PLAIN_HTTP)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_every_door_gives_a_tenants_rows(shop):
    report = get(shop, "/usage").json()
    assert report == json.loads(command(shop, "tenants", "usage", "acme", "--json"))
    assert (report["cost"], report["llm_calls"]) == (shop.client.tenants.usage("acme", since="today").cost, 3)
    counts = {"llm_calls": 2, "input_tokens": 14, "output_tokens": 6, "cached_tokens": 4, "total_tokens": 20}
    row = {"day": report["until"], "tenant": "acme", "agent": "ops", "model": "small", **counts}
    assert report["rows"][1] == row | {"cost": 3e-7, "estimated_calls": 0, "unpriced_calls": 0}
    exported = get(shop, "/usage.csv?since=Yesterday")
    assert exported.headers["content-type"] == "text/csv; charset=utf-8"
    assert exported.text == command(shop, "tenants", "usage", "acme", "--csv")
    assert [each["cost"] for each in read_csv(exported.text)] == ["1.000000000", "0.000000300"]
    assert command(shop, "tenants", "usage", "acme").splitlines()[-1].split() == [
        "total",
        "3",
        "21",
        "6",
        "9",
        "1.000000",
    ]
    assert "No usage" in command(shop, "tenants", "usage", "acme", "--until", "last-month")


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(shop):
    exported = read_csv(command(shop, "tenants", "usage", "--csv"))
    names = {"acme", ODD_NAME, *(f"'{name}" for name in FORMULAS)}
    assert {row["tenant"] for row in exported} == {row["model"] for row in exported} - {"small"} == names
    assert {row.tenant for row in shop.client.tenants.usage("*", since="today").rows} == {"acme", ODD_NAME, *FORMULAS}
    assert len(command(shop, "tenants", "usage").splitlines()) == len(exported) + 2


def test_a_report_is_confined_to_its_token_or_client(shop):
    assert get(shop, "/usage", "read").status_code == get(shop, "/usage.csv", "submit").status_code == 403
    assert {row["tenant"] for row in get(shop, "/usage?tenant=%2Bx").json()["rows"]} == {"acme"}
    assert get(shop, "/usage", only=["ops"]).json()["cost"] == 3e-7
    with Client(shop.url, namespace=shop.namespace, tenant="acme") as confined:
        assert {row.tenant for row in confined.tenants.usage("*", since="today").rows} == {"acme"}
        with pytest.raises(StateError, match="confined"):
            confined.tenants.usage("+x", since="today")


def test_a_date_that_cannot_be_read_is_named(shop):
    refused = get(shop, "/usage?until=01/02/2027")
    assert (refused.status_code, refused.json()["message"][:19]) == (400, "until must be a day")
    assert "is after until" in command(shop, "tenants", "usage", "--since", "today", "--until", "2020-01", status=2)


def test_a_held_run_shows_why_and_until_when(shop):
    assert "1,000.5" in command(shop, "tenants", "set", "acme", "--cost-per-month", " 1,000.50 ")
    assert "an amount" in command(shop, "tenants", "set", "acme", "--cost-per-month", "1,5", status=2)
    command(shop, "tenants", "set", "acme", "--cost-per-month", ".5")
    run = held(shop.client, shop.client.submit("ops", "go", scope=Scope("acme")))
    why = f"work goes on at {datetime.fromtimestamp(run.hold.until, UTC):%Y-%m}-01 00:00 UTC"
    for arguments in (["runs"], ["show", run.run_id], ["tenants", "show", "acme"]):
        assert why in " ".join(command(shop, *arguments).split())
    shown = get(shop, f"/runs/{run.run_id}", "read").json()
    assert (shown["outcome"], shown["hold"]) == ("held", {"quota": "cost_per_month", "until": run.hold.until})
    with Visitor(base_url=shop.server.url, follow_redirects=True, **PLAIN_HTTP) as visitor:
        visitor.sign_in(shop.client.tokens.create("ann", rights=["read"], tenant="acme").secret)
        assert all(why in visitor.get(page).text for page in ("/runs", f"/runs/{run.run_id}"))
    until(lambda: shop.client.tenants.usage("acme").held)
    scrape = Scrape(shop.server)
    assert scrape("runs_held") == scrape("tenant_runs_held", tenant="acme") == 1


@pytest.mark.parametrize(
    ("when", "first", "last"),
    [
        (" 2027-02-03\n", "2027-02-03", "2027-02-03"),
        ("2027/2/3", "2027-02-03", "2027-02-03"),
        ("20270203", "2027-02-03", "2027-02-03"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("Last Month", "2027-02-01", "2027-02-28"),
        ("2027-02-03t10:00z", "2027-02-03", "2027-02-03"),
        (date(2027, 2, 3), "2027-02-03", "2027-02-03"),
        (datetime(2027, 2, 3), "2027-02-03", "2027-02-02"),
        (datetime(2027, 2, 3, 20, tzinfo=timezone(timedelta(hours=-8))), "2027-02-04", "2027-02-04"),
        (1_800_000_000, "2027-01-15", "2027-01-15"),
    ],
)
def test_a_period_takes_dates_as_people_give_them(when, first, last):
    assert (str(period(when, None, TODAY)[0]), str(period(None, when, TODAY)[1])) == (first, last)


@pytest.mark.parametrize("when", ["", "2027", "2027-02-30", "2027-13", "03/02/2027", True, float("nan"), 1e30, []])
def test_what_is_no_date_is_refused(when):
    with pytest.raises(ValueError, match="since must be a day"):
        period(when, None, TODAY)
