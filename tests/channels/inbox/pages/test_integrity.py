"""What is shown of a run that was altered or damaged in Redis."""

import json

import pytest
from playwright.sync_api import expect

from tests.sdk.cli.shell import error_line


def finished(site):
    action = site.open(service="api", replicas=2)
    site.client.decide(action.id, True, by="bob")
    site.output(action)
    return action


def cancelled(site):
    action = site.open(service="api", replicas=2)
    site.client.cancel(action.run_id, by="bob")
    return action


def waiting(site):
    return site.open(service="api", replicas=1)


def test_an_altered_answer_is_not_shown_as_intact(site, rig, tabs):
    run_id = finished(site).run_id
    page = tabs(f"/runs/{run_id}")
    expect(page.locator("#audit")).to_contain_text("Intact")
    rig.alter_head(run_id, lambda run: run.update(output="All is well"))
    expect(page.locator("#audit")).to_contain_text("Does not verify")
    expect(page.locator("#status")).to_contain_text("answer")


@pytest.mark.parametrize(
    ("start", "named", "change"),
    [
        (finished, "requester", lambda run: run["scope"].update(user="mallory")),
        (finished, "tenant", lambda run: run["scope"].update(tenant="other")),
        (finished, "agent", lambda run: run.update(agent="careful")),
        (finished, "status", lambda run: run.update(status="running")),
        (finished, "answer", lambda run: run.pop("output")),
        (finished, "parent", lambda run: run.update(ancestors=[{"id": run["id"], "agent": "ops"}])),
        (finished, "error", lambda run: run.update(error={"code": "internal", "message": "no"})),
        (cancelled, "error", lambda run: run["error"].update(message="nobody did it")),
        (waiting, "arguments", lambda run: run["requests"][0]["arguments"].update(replicas=True)),
        (waiting, "prompt", lambda run: run["requests"][0].update(prompt="Say yes")),
        (waiting, "votes", lambda run: run["requests"][0].update(votes=[{"by": "bob", "channel": "cli", "at": 1}])),
        (waiting, "open requests", lambda run: run.pop("requests")),
        (waiting, "hold", lambda run: run.update(hold={"quota": "tokens_per_day", "until": 1})),
    ],
)
def test_a_head_that_disagrees_with_its_journal_is_reported(site, rig, alice, start, named, change):
    run_id = start(site).run_id
    assert "Intact" in alice.get(f"/runs/{run_id}").text
    rig.alter_head(run_id, change)
    page, shown = alice.get(f"/runs/{run_id}").text, site.command("show", run_id)
    assert "Intact" not in page
    assert f"on the {named} of {run_id}" in page or f"on the {named} of req" in page
    assert f"on the {named} of" in error_line(shown)


@pytest.mark.parametrize(("start", "status"), [(finished, "running"), (cancelled, "completed"), (waiting, "completed")])
def test_an_export_with_an_altered_status_does_not_verify(site, rig, start, status):
    run_id = start(site).run_id
    rig.alter_head(run_id, lambda run: run.update(status=status))
    exported = site.command("audit", "export", run_id).stdout
    assert f"says that it is {status}" in error_line(site.command("audit", "verify", "-", stdin=exported))


def test_taking_a_records_text_away_does_not_hide_an_altered_answer(site, rig, alice):
    run_id = finished(site).run_id
    reply = site.client.journal(run_id)[-2]
    bare = {"payload": None, "payload_digest": reply.digest_of_payload()}
    rig.alter_record(run_id, reply.seq, lambda stored: json.dumps(json.loads(stored) | bare))
    rig.alter_head(run_id, lambda run: run.update(output="All is well"))
    assert "Does not verify" in alice.get(f"/runs/{run_id}").text


def test_a_run_with_no_record_is_not_called_intact(site, rig, alice):
    with rig.no_worker():
        run_id = site.api(rights=["submit"]).post("/runs", json={"agent": "ops", "input": "[]"}).json()["run_id"]
        assert "Not recorded yet" in alice.get(f"/runs/{run_id}").text


def test_a_page_names_a_record_that_is_cut_short_and_shows_the_rest(site, rig, tabs):
    run_id = finished(site).run_id
    rig.alter_record(run_id, 3, lambda stored: stored[:40])
    page = tabs(f"/runs/{run_id}")
    expect(page.locator(".timeline")).to_contain_text("Record 3 is damaged")
    expect(page.locator(".timeline")).to_contain_text("bob says approve")
    expect(page.locator("#audit")).to_contain_text("Does not verify")


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored[:40],
        lambda stored: stored.replace(b"api", b"\xfe"),
        lambda stored: b"\xff",
        lambda stored: stored.replace(b'"request":', b'"requesx":'),
    ],
)
def test_a_damaged_record_is_named_everywhere(site, rig, alice, damage):
    action = finished(site)
    seq = int(action.id[-3:])
    rig.alter_record(action.run_id, seq, damage)
    named = f"record {seq} of {action.run_id} is damaged"
    assert named in alice.get(f"/runs/{action.run_id}").text
    assert named in alice.get(f"/requests/{action.id}").text.lower()
    answer = site.api().get(f"/requests/{action.id}")
    assert (answer.status_code, answer.json()["code"], named in answer.json()["message"]) == (409, "damaged", True)
    assert named in site.api().get(f"/runs/{action.run_id}/events").text
    shown = site.command("show", action.run_id)
    assert (shown.returncode, named in shown.stderr, "bob says approve" in shown.stdout) == (1, True, True)


def test_a_damaged_head_is_named_everywhere(site, rig, alice):
    run_id = finished(site).run_id
    rig.alter_head(run_id, lambda run: run.pop("agent"))
    assert f"{run_id} is damaged" in alice.get(f"/runs/{run_id}").text
    assert site.api().get(f"/runs/{run_id}").json()["code"] == "damaged"
    assert f"{run_id} is damaged" in error_line(site.command("show", run_id))
