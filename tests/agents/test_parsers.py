"""Properties of the parsers that read what people and other programs send."""

import asyncio
import copy
import hashlib
import hmac
import json
import time
from urllib.parse import quote, urlencode

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from interlock import Agent, ConfigurationError, Option, verify_audit
from interlock.broker.transport.urls import read_url
from interlock.channels.slack.payloads import parse
from interlock.channels.slack.signed_http import respond
from interlock.channels.view.fields import typed_answer
from interlock.schemas.codec import encode
from interlock.schemas.decision_entry import read_decision_entry
from interlock.schemas.requests import Question
from tests.conftest import Deployment
from tests.support.kit import StrictModel, run

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=8)
values = st.recursive(scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.text(max_size=3), v, max_size=2))
padding = st.sampled_from(["", " ", "\t", "\n", "\r\n", "\r\n\r\n", "\xa0"])


def typed(word):
    return st.tuples(padding, st.sampled_from([word, word.upper(), word.title()]), padding).map("".join)


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def damaged(data, original):
    """A copy with one value, at any depth, replaced or removed."""
    changed = copy.deepcopy(original)
    everywhere = list(places(changed))
    holder, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
    if data.draw(st.booleans()):
        del holder[key]
    else:
        holder[key] = data.draw(values)
    return changed


ENTRY = {b"request": b"req_1", b"verdict": b"approve", b"by": b"alice"}
entry_names = st.sampled_from([*ENTRY, b"reason", b"arguments", b"value", b"digest", b"tool", b"Verdict", b"\xff"])
entry_values = st.binary(max_size=6) | values.map(encode) | st.sampled_from([b"reject", b"answer", b"yes", b"1e999"])


def read_entry(pairs):
    return read_decision_entry("id", [part for pair in pairs for part in pair])


@seeded
@given(st.dictionaries(entry_names, entry_values, max_size=2))
@example({b"tool": b"another_tool"})
def test_an_inbox_entry_is_refused_or_means_what_it_says(changes):
    fields = ENTRY | changes
    try:
        ballot = read_entry(fields.items())
    except ValueError:
        assert changes
    else:
        assert ballot.verdict.encode() == fields[b"verdict"]
        assert fields.keys().isdisjoint([b"tool", b"Verdict", b"\xff"])
        assert ballot.voter.name
        assert encode(ballot)


@seeded
@given(st.data(), values, st.sampled_from(["utf-8", "utf-8-sig"]))
def test_an_inbox_entry_reads_the_same_however_it_is_typed(data, value, encoding):
    clean = {"verdict": "answer", "by": "alice"}
    pairs = [(data.draw(typed(name)), data.draw(typed(text))) for name, text in clean.items()]
    pairs += [("request", "req_1\r\n"), ("value", json.dumps(value, indent=1).replace("\n", "\r\n"))]
    ballot = read_entry((name.encode(), text.encode(encoding)) for name, text in data.draw(st.permutations(pairs)))
    assert (ballot.request, ballot.verdict, ballot.voter.name, ballot.value) == ("req_1", "answer", "alice", value)


WHO = {"user": {"id": "U1"}, "team": {"id": "T1"}, "trigger_id": "1"}
VIEW = {"private_metadata": "m", "state": {"values": {"a": {"b": {"selected_option": {"value": "v"}}}}}}
CLICK = {"channel": {"id": "C1"}, "message": {"ts": "1"}, "actions": [{"value": "v", "action_ts": "2"}]}
SLACK = [
    {"type": "event_callback", "team_id": "T1", "event": {"type": "message"}, "authorizations": [{"team_id": "T1"}]},
    {"type": "block_actions", **WHO, **CLICK},
    {"type": "view_submission", **WHO, "view": VIEW},
    {"command": "/interlock", "team_id": "T1", "user_id": "U1"},
]


class OneWorkspace:
    async def owns(self, payload, deadline):
        return payload.installed_in == "T1"

    async def handle(self, payload, deadline):
        return {"typed": getattr(payload, "typed", None)}


def slack_status(body, secret):
    now = str(int(time.time()))
    signature = hmac.new(secret, f"v0:{now}:".encode() + body, hashlib.sha256).hexdigest()
    headers = {"x-slack-request-timestamp": now, "x-slack-signature": f"v0={signature}"}
    return asyncio.run(respond(OneWorkspace(), "secret", body, headers))[0]


@seeded
@given(st.data(), st.sampled_from(SLACK))
def test_a_damaged_slack_payload_gets_an_answer_and_new_fields_change_nothing(data, payload):
    assert parse(payload | {"added_by_slack": data.draw(values)}) == parse(payload) is not None
    text = json.dumps(damaged(data, payload))
    status = slack_status(text.encode(), b"secret")
    assert status in (200, 400, 401)
    assert slack_status(urlencode({"payload": text}).encode(), b"secret") == status


@seeded
@given(st.sampled_from([b"", b"{", b"payload="]), st.binary(max_size=12))
@example(b'{"a":', b"[" * 100_000)
def test_any_bytes_sent_as_slack_get_an_answer(start, rest):
    assert slack_status(start + rest, b"secret") in (200, 400, 401)
    assert slack_status(start + rest, b"another") == 401


@pytest.fixture(scope="module")
def export(redis_server):
    with Deployment(redis_server.url, "parsers") as serve:
        client = serve(Agent("ops", StrictModel()))
        return json.loads(json.dumps(client.audit(run(client).run_id)))


@settings(seeded, max_examples=300)
@given(st.data())
def test_any_change_to_an_audit_export_is_reported(export, data):
    changed = damaged(data, export)
    assume(json.dumps(changed) != json.dumps(export))
    assert verify_audit(export) == []
    assert verify_audit(changed)


@seeded
@given(
    st.sampled_from(["redis", "rediss", "redis+cluster", "redis+sentinel"]), st.text(min_size=1), st.integers(1, 65535)
)
def test_any_encoded_password_survives_a_redis_url(scheme, password, port):
    path = "/main/0" if "sentinel" in scheme else "/0"
    target = read_url(f"{scheme}://user:{quote(password, safe='')}@host:{port}{path}")
    assert (target.options["username"], target.options["password"]) == ("user", password)
    assert (target.seeds or [(target.options["host"], target.options["port"])]) == [("host", port)]


@seeded
@given(
    st.sampled_from(["redis", "REDISS", "redis+cluster", "redis+sentinel", "unix", "http", ""]),
    st.lists(st.sampled_from([*"@:/?#,[]%=& 0", "host", "99999", "db=", "ssl_certfile=", "timeout=", "é"]), max_size=6),
)
def test_a_redis_url_is_read_or_refused_without_its_password(scheme, pieces):
    try:
        shown = read_url(f"{scheme}://:hunter2@{''.join(pieces)}").seeds
    except ConfigurationError as error:
        shown = error
    assert "hunter2" not in str(shown)


@seeded
@given(st.data(), st.integers(), st.booleans(), st.text())
def test_a_typed_answer_is_the_value_that_was_meant(data, number, flag, text):
    def read(kind, given):
        return typed_answer(Question(form="input", schema={"type": kind}), given)

    assert read("integer", data.draw(typed(str(number)))) == number
    assert read("boolean", data.draw(typed("yes" if flag else "no"))) is flag
    assert read("string", text) == text


@pytest.mark.parametrize("schema", [{}, {"type": ["object", "number", "string"]}])
def test_a_typed_answer_that_is_ambiguous_json_is_neither_read_nor_sent_as_text(schema):
    question = Question(form="input", schema=schema)
    for text, cause in (('{"a": 1, "a": 2}', "given twice"), ("NaN", "NaN"), ("[1e999]", "too large")):
        with pytest.raises(ValueError, match=cause):
            typed_answer(question, text)
    assert typed_answer(question, "Infinity pool") == "Infinity pool"


def test_a_slack_request_with_a_repeated_key_or_field_is_refused():
    assert (
        slack_status(b'{"command": "/interlock", "team_id": "T1", "user_id": "U2", "user_id": "U1"}', b"secret") == 400
    )
    assert slack_status(b"command=/interlock&team_id=T1&user_id=U2&user_id=U1", b"secret") == 400


@seeded
@given(st.lists(st.text("aA1 2²٢", min_size=1, max_size=2), min_size=1, max_size=4, unique=True), st.data())
def test_a_typed_choice_is_one_of_the_options_or_is_refused(ids, data):
    question = Question(form="select", options=tuple(Option(each, each.upper()) for each in ids))
    text = data.draw(st.sampled_from(ids) | st.text("aA12 ²٢", max_size=2))
    try:
        chosen = typed_answer(question, text)
    except ValueError:
        assert text.strip() not in ids
    else:
        assert chosen == text.strip() if text.strip() in ids else chosen in ids
