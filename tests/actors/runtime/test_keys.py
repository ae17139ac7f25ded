"""Changing the secret key and the audit key while runs wait."""

import pytest

from interlock import Agent, ConfigurationError, Reject, Scope, Secret, tool, verify_audit
from tests.support.kit import StrictModel, calls, decide, ended, mailer, pause

OLD, NEW = "the old key, long enough", "the new key, long enough"


def logs_in(got):
    @tool(requires_confirmation=True)
    def login(password: Secret):
        got.append(password)

    return Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])


def test_a_waiting_run_outlives_a_change_of_both_keys(serve, monkeypatch):
    got = []
    for name in ("INTERLOCK_SECRET_KEY", "INTERLOCK_AUDIT_KEY"):
        monkeypatch.setenv(name, OLD)
    request = pause(serve(logs_in(got)))
    for name in ("INTERLOCK_SECRET_KEY", "INTERLOCK_AUDIT_KEY"):
        monkeypatch.setenv(name, NEW)
        monkeypatch.setenv(f"{name}_FALLBACKS", f"an even older key, too\r\n\r\n  {OLD} \r\n")
    client = serve(logs_in(got))
    assert (decide(client, request, True).status, got) == ("completed", ["hunter22"])
    trail, later = client.audit(request.run_id), client.audit(decide(client, pause(client), True).run_id)
    assert verify_audit(trail) == []
    assert "edited" in verify_audit([trail[0] | {"at": 1}, *trail[1:]])[0]

    monkeypatch.delenv("INTERLOCK_AUDIT_KEY_FALLBACKS")
    [problem] = verify_audit(trail)
    assert "INTERLOCK_AUDIT_KEY_FALLBACKS" in problem
    assert "edited" not in problem
    assert verify_audit(later) == [], "a fallback must never write"


@pytest.mark.parametrize(
    ("before", "key", "fallbacks"),
    [
        (f'"{OLD}"', f'"{OLD}"', ""),
        ("'fourteen chars'", "'fourteen chars'", ""),
        (f'"{OLD}"', NEW, f'"{OLD}"'),
        (OLD, f"'{OLD}'", ""),
        (OLD, NEW, f'"{OLD}\nanother old key"'),
    ],
)
def test_what_was_written_when_quotes_counted_as_part_of_a_key_opens_and_verifies(
    serve, monkeypatch, before, key, fallbacks
):
    got, names = [], ("INTERLOCK_SECRET_KEY", "INTERLOCK_AUDIT_KEY")
    with monkeypatch.context() as earlier:
        earlier.setattr("interlock.schemas.keyring.unquoted", str.strip)
        for name in names:
            earlier.setenv(name, before)
        request = pause(serve(logs_in(got)))
    for name in names:
        monkeypatch.setenv(name, key)
        monkeypatch.setenv(f"{name}_FALLBACKS", fallbacks)
    client = serve(logs_in(got))
    assert (decide(client, request, True).status, got) == ("completed", ["hunter22"])
    assert verify_audit(client.audit(request.run_id)) == verify_audit(client.audit(request.run_id), key=key) == []

    later = client.audit(decide(client, pause(client), True).run_id)
    assert verify_audit(later, key=key.strip("'\"")) == [], "a shell that reads the same file has the same key"


def test_without_the_old_key_a_run_can_be_rejected_or_cancelled_and_an_approval_says_why_not(serve, monkeypatch):
    got = []
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", OLD)
    client = serve(logs_in(got))
    approved, rejected, cancelled = (pause(client, scope=Scope(session=name)) for name in "abc")
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", NEW)
    client = serve(logs_in(got))

    receipt = client.decide(approved.id, True, by="alice")
    assert receipt.outcome == "invalid"
    assert "INTERLOCK_SECRET_KEY_FALLBACKS" in receipt.message
    assert client.decide(rejected.id, Reject("not hunter22"), by="alice").outcome == "accepted"
    assert ended(client, rejected.run_id).status == "cancelled"
    assert client.cancel(cancelled.run_id, reason="hunter22 leaked").status == "cancelled"
    assert "hunter22" not in repr([client.journal(each.run_id) for each in (rejected, cancelled)])

    monkeypatch.setenv("INTERLOCK_SECRET_KEY_FALLBACKS", OLD)
    assert (decide(serve(logs_in(got)), approved, True).status, got) == ("completed", ["hunter22"])


def test_a_worker_without_an_audit_key_does_not_start_beside_keyed_runs(serve_real, monkeypatch):
    monkeypatch.setenv("INTERLOCK_AUDIT_KEY", OLD)
    pause(serve_real(mailer("a")[0]))
    monkeypatch.delenv("INTERLOCK_AUDIT_KEY")
    with pytest.raises(ConfigurationError, match="set INTERLOCK_AUDIT_KEY"):
        serve_real(mailer("a")[0])
