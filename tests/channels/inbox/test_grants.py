"""Giving, listing and revoking grants: in the inbox, over HTTP and on the command line."""

import json

import pytest

from interlock import Approve, Grant
from tests.sdk.cli.shell import error_line

ALONE = {"approvers": ["alice", "bob"], "max_grant": "2h"}
ON_STAGING = 'args.env == "staging"'


def given(site, action):
    return site.settlement(action).grant.given


def with_the_form(site, alice, action):
    alice.decide(action, "grant", duration=" 1 Hour", uses="2", **{"same-1": "on"})


def over_http(site, _, action):
    grant = {"seconds": 3600, "uses": 2, "when": ON_STAGING}
    receipt = site.api().post(f"/requests/{action.id}/decision", json={"verdict": "approve", "grant": grant}).json()
    assert receipt["grant"] == site.settlement(action).grant.id


def with_a_condition(site, _, action):
    site.command("approve", action.id, "--grant", "1h", "--uses", "2", "--when", ON_STAGING)


def with_an_argument_kept(site, _, action):
    site.command("approve", action.id, "--grant", "60m", "--uses", "2", "--same", "env")


def at_the_prompt(site, _, action):
    typed = ["g", "1h", "", "y", "y", "", "n"], ["grant", "3h", "soon", "1h", "0", "2", "y", "n", "", "y"]
    asked = site.command("pending", "--decide", stdin="\n".join([*typed[0], *typed[1], ""])).stderr
    assert "above zero and up to 2h" in asked and f"grant for 1h, 2 more calls where {ON_STAGING}?" in asked


@pytest.mark.parametrize("grants", [with_the_form, over_http, with_a_condition, with_an_argument_kept, at_the_prompt])
def test_two_more_like_this_on_staging(site, alice, grants):
    site.rule(approval=ALONE)
    action = site.migrate()
    grants(site, alice, action)
    assert given(site, action) == Grant(3600, 2, ON_STAGING)
    calls = [("api", "production"), ("db", "staging"), ("web", "staging"), ("api", "staging")]
    assert [site.migrate(*call) is not None for call in calls] == [True, False, False, True]


def test_a_grant_is_for_the_same_arguments_unless_it_says_otherwise(site):
    site.rule(approval=ALONE)
    site.command("approve", site.migrate().id, "--grant", "1h")
    assert site.migrate() is None and site.migrate("db") is not None


def test_a_second_approver_accepts_the_grant_that_was_shown(site, alice):
    site.rule(approval=ALONE | {"quorum": 2})
    proposed = Grant(600, 3, "args.service != '<\u202e🙂>' &&\n" + ON_STAGING)
    clicked, posted, typed, prompted = actions = [site.migrate() for _ in range(4)]
    assert "no grant is proposed" in error_line(site.command("approve", typed.id, "--grant", "proposed"))
    site.client.decide_many(actions, Approve(grant=proposed), by="bob")

    page = alice.get(f"/requests/{clicked.id}")
    site.client.decide(clicked.id, Approve(grant=Grant(7200, None, proposed.when)), by="bob")
    assert "Granted</strong> for 10m, 3 more calls" in alice.submit(page, verdict="proposed").text
    shown = site.api().get(f"/requests/{posted.id}").json()["action"]["proposed_grant"]
    site.api().post(f"/requests/{posted.id}/decision", json={"verdict": "approve", "grant": shown})
    assert "--grant proposed" in site.command("pending").stdout
    assert "for 10m, 3 more calls" in site.command("approve", typed.id, "--grant", "proposed").stderr
    assert site.is_open(typed)
    site.command("approve", typed.id, "--grant", "Proposed", stdin="y\n")
    site.command("pending", "--decide", stdin="p\n")
    assert [given(site, each) for each in (clicked, posted, typed, prompted)] == [proposed] * 4


def test_a_grant_that_is_unclear_or_does_not_fit_decides_nothing(site, alice):
    site.rule(approval=ALONE)
    action, plain = site.migrate(), site.open(service="api", replicas=1)
    page = alice.decide(action, "grant", duration="3h", uses="7", **{"same-1": "on"})
    assert page.status_code == 422 and "up to 2h" in page.text
    assert 'value="7"' in page.text and '"same-1" checked' in page.text and '"same-0" checked' not in page.text
    assert "does not fit it" in alice.decide(action, "grant", duration="1h", when="args.env == 'stagign'").text
    assert alice.decide(action, "proposed").status_code == 422
    assert "Approve and grant" not in alice.get(f"/requests/{plain.id}").text

    flaws = {"use": 1}, {"uses": 0}, {"seconds": -1}, {"seconds": "1h"}, {"seconds": 7201}, {"when": ""}
    bodies = [{"verdict": "approve", "grant": {"seconds": 60} | flaw} for flaw in flaws]
    api = site.api()
    assert [api.post(f"/requests/{action.id}/decision", json=each).status_code for each in bodies] == [
        *[400] * 4,
        *[422] * 2,
    ]

    for misuse in (
        [action.id, "--uses", "3"],
        [action.id, "--grant", ""],
        [action.id, "--grant", "1h", "--when", " "],
        [action.id, "--grant", "1h", "--same", "region"],
        [action.id, "--grant", "proposed", "--uses", "1"],
        [plain.id, "--grant", "1h"],
        ["--run", action.run_id, "--grant", "1h"],
    ):
        assert site.command("approve", *misuse, "--yes").returncode == 2, misuse
    assert site.is_open(action) and site.is_open(plain)


@pytest.fixture
def grant_id(site):
    site.rule(approval=ALONE)
    grant_id = site.client.decide(site.migrate("<b>\x1b").id, Approve(grant=Grant(3600, 5)), by="bob").grant
    assert site.migrate("<b>\x1b") is None
    return grant_id


def assert_revoked(site):
    assert site.migrate("<b>\x1b") is not None and site.client.grants.list(tenant=site.tenant) == []


def test_the_inbox_lists_and_revokes_within_its_tenant_and_rights(site, stranger, grant_id):
    inbox = stranger.sign_in(site.token(tenant="other").secret)
    assert grant_id not in stranger.get("/grants").text
    assert stranger.submit(inbox, "/grants", grant=grant_id).status_code == 404
    page = stranger.sign_in(site.token(rights=["read"]).secret, next="/grants")
    assert "4 of 5" in page.text and "&lt;b&gt;" in page.text and "Revoke" not in page.text
    assert stranger.submit(page, grant=grant_id).status_code == 403
    page = stranger.sign_in(site.token().secret, next="/grants")
    assert stranger.submit(page, grant=grant_id, csrf="").status_code == 403
    assert "No grant is in force" in stranger.submit(page, grant=grant_id).text
    assert_revoked(site)


def test_http_lists_and_revokes_within_its_tenant_and_rights(site, grant_id):
    path, outsider = f"/grants/{grant_id}", site.api(tenant="other")
    reader, decider = site.api(rights=["read"]), site.api(rights=["decide"])
    assert outsider.get("/grants").json() == []
    assert outsider.delete(path).json() == outsider.delete("/grants/nonsense").json()
    assert (reader.delete(path).status_code, decider.get("/grants").status_code) == (403, 403)
    assert [(each["id"], each["left"], each["by"]) for each in reader.get("/grants").json()] == [(grant_id, 4, ["bob"])]
    assert decider.delete(path).status_code == 204
    again = decider.delete(path)
    assert (again.status_code, again.json()["code"]) == (404, "unknown_grant")
    assert_revoked(site)


def test_the_command_lists_and_revokes(site, grant_id):
    listed = site.command("grants", "list").stdout
    assert grant_id in listed and "4 of 5" in listed and "\x1b" not in listed
    assert json.loads(site.command("grants", "list", "--json").stdout)[0]["left"] == 4
    assert "there is no grant" in error_line(site.command("grants", "revoke", grant_id, "--tenant", "other"))
    done = site.command("grants", "revoke", "nonsense", f" {grant_id.upper()}")
    assert (done.returncode, done.stdout[:7], "nonsense" in done.stderr) == (1, "Revoked", True)
    assert site.command("grants", "list").stdout == "No grant is in force.\n"
    assert_revoked(site)
