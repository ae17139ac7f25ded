"""Who gets in, and what they can reach."""

import pytest

from interlock.channels.web.inbox import sign_in_link


def test_a_stranger_is_sent_to_sign_in_and_changes_nothing(site, stranger):
    action = site.open(service="api", replicas=2)
    for path in ("/", "/runs", f"/runs/{action.run_id}", f"/requests/{action.id}", f"/requests/{action.id}/edit"):
        assert stranger.get(path).url.path == "/sign-in"
    posted = stranger.post(f"/requests/{action.id}", data={"verdict": "approve", "digest": action.digest})
    assert posted.url.path == "/sign-in"
    assert stranger.sign_in("ilk_wrong").status_code == 401
    assert site.is_open(action)


@pytest.mark.parametrize("destination", ["//elsewhere.invalid", "https://elsewhere.invalid", "/\\elsewhere.invalid"])
def test_sign_in_leads_only_to_the_inbox(site, stranger, destination):
    stranger.follow_redirects = False
    assert stranger.sign_in(f" {site.token().secret}\n", next=destination).headers["location"] == "/"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_hidden_from_scripts_and_secure_under_https(site, stranger, scheme):
    form, stranger.follow_redirects = stranger.get("/sign-in"), False
    stranger.headers["X-Forwarded-Proto"] = scheme
    flags = stranger.submit(form, token=site.token().secret).headers["set-cookie"].lower().split("; ")
    assert {"httponly", "samesite=lax"} <= set(flags)
    assert ("secure" in flags) == (scheme == "https")


def test_revoking_a_token_signs_its_holder_out(site, stranger):
    issued = site.token()
    assert stranger.sign_in(issued.secret).url.path == "/"
    site.client.tokens.revoke(issued.token.id)
    assert stranger.get("/").url.path == "/sign-in"


def test_a_link_works_once_and_signing_out_ends_its_session(site, stranger):
    link = sign_in_link(site.client, site.url, "alice", site.tenant)
    inbox = stranger.sign_in(link)
    assert inbox.url.path == "/"
    assert stranger.submit(inbox, "/sign-out").url.path == "/sign-in"
    assert site.client.tokens.list(tenant=site.tenant) == []
    assert stranger.sign_in(link).status_code == 401


def test_a_links_token_opens_nothing_without_being_spent(site, stranger):
    secret = sign_in_link(site.client, site.url, "alice", site.tenant).partition("#token=")[2]
    assert stranger.get("/v1/requests", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    stranger.cookies.set("interlock_session", secret)
    assert stranger.get("/").url.path == "/sign-in"


def test_a_form_from_elsewhere_is_refused(site, alice):
    action = site.open(service="api", replicas=2)
    assert alice.decide(action, "approve", csrf="").status_code == 403
    assert alice.decide(action, "approve", csrf="é").status_code == 403
    assert alice.post("/sign-out").status_code == 403
    assert alice.post("/sign-in", data={"token": site.token().secret}).status_code == 403
    alice.headers["Sec-Fetch-Site"] = "same-site"
    assert alice.decide(action, "approve").status_code == 403
    assert site.is_open(action)


def test_another_tenant_sees_and_decides_nothing(site, stranger):
    action = site.open(service="api", replicas=2)
    inbox = stranger.sign_in(site.token(tenant="other").secret)
    assert action.id not in inbox.text
    assert action.run_id not in stranger.get("/runs").text
    assert stranger.get(f"/requests/{action.id}").status_code == 404
    assert stranger.get(f"/runs/{action.run_id}").status_code == 404
    assert stranger.submit(inbox, f"/requests/{action.id}", verdict="approve", digest=action.digest).status_code == 404
    assert site.is_open(action)


@pytest.mark.parametrize(("rights", "why"), [(["read"], "lacks the decide"), (["read", "decide"], "only operators")])
def test_deciding_takes_the_rights(site, stranger, rights, why):
    action = site.open(service="api", replicas=2)
    stranger.sign_in(site.token(rights=rights).secret)
    refused = stranger.decide(action, "approve", digest=action.digest)
    assert (refused.status_code, why in refused.text) == (403, True)
    assert "You lack the audit right" in stranger.get(f"/runs/{action.run_id}").text
    assert site.is_open(action)


@pytest.mark.parametrize("digest", ["", "0" * 32])
def test_a_decision_needs_the_digest_that_was_shown(site, alice, digest):
    action = site.open(service="api", replicas=2)
    assert alice.decide(action, "approve", digest=digest).status_code == 422
    assert site.is_open(action)


def test_model_text_stays_text(site, alice):
    action = site.open(service="</textarea><img src=x>\u202e", replicas=2)
    for path in ("/", f"/requests/{action.id}", f"/requests/{action.id}/edit", f"/runs/{action.run_id}"):
        page = alice.get(path)
        assert "&lt;img src=x&gt;" in page.text and "<img" not in page.text
        assert "\\u202e" in page.text and "\u202e" not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
