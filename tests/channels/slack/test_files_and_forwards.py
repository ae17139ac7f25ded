"""What a message holds besides its own text."""

import pytest

from tests.channels.slack.conftest import DANA, TEAMS, USERS
from tests.support.files import PDF, PNG
from tests.support.slack_server import SlackServer


def input_of(office, event):
    """The run's text, and its files' names and bytes."""
    assert office.slack.deliver(event)
    (run,) = office.runs_in(event["event"]["ts"])
    office.client.wait(run.run_id, timeout=30)
    payload = next(record.payload for record in office.client.journal(run.run_id) if record.kind == "input")
    files = {each["name"]: office.client.file(run.run_id, each["digest"]).data for each in payload.get("files", ())}
    return payload["text"], files


def upload(slack, file):
    return slack.upload(file.data, file.media_type, file.name)


def test_uploads_and_forwarded_messages_reach_the_agent_and_link_previews_do_not(either):
    slack = either.slack
    alert = {"type": "section", "text": {"type": "mrkdwn", "text": "disk is full"}}
    from_afar = {"id": upload(slack, PDF)["id"], "file_access": "check_file_info"}
    attachments = [
        {"is_share": True, "author_name": "Bo", "text": "502 &amp; 503\nsince noon", "files": [from_afar]},
        {"is_msg_unfurl": True, "text": "", "message_blocks": [{"message": {"blocks": [alert]}}]},
        {"from_url": "https://example.com", "text": "a page's preview"},
    ]
    text, files = input_of(either, either.mention("handle this", attachments=attachments, files=[upload(slack, PNG)]))
    assert text.split("\n\n") == [
        "handle this",
        'Forwarded from "Bo":\n> 502 & 503\n> since noon',
        'Forwarded from "someone":\n> disk is full',
    ]
    assert files == {PNG.name: PNG.data, PDF.name: PDF.data}


def test_the_model_is_told_of_each_file_that_was_not_read_and_the_token_stays_with_slack(office):
    slack = office.slack
    with SlackServer(TEAMS, USERS) as elsewhere:
        causes = {
            "application/zip": slack.upload(b"PK", "application/zip", "logs.zip"),
            "the limit is 10,485,760": upload(slack, PNG) | {"size": 2**30},
            "the limit is": slack.upload(PNG.data + bytes(11 * 2**20), "image/png", "big.png") | {"size": 1},
            "its bytes": slack.upload(b"text", "image/png", "odd.png"),
            "outside Slack": upload(elsewhere, PNG) | {"id": "FAR"},
            "deleted": {"id": "FGONE", "mode": "tombstone"},
        }
        text, files = input_of(office, office.mention("look", files=list(causes.values())))
    assert (files, elsewhere.calls) == ({}, [])
    assert all(cause in line for cause, line in zip(causes, text.splitlines()[1:], strict=True))


def test_an_agent_with_input_guardrails_gets_the_text_and_a_note(office):
    event = office.mention("look", channel="CGUARDED1", files=[upload(office.slack, PDF)])
    assert input_of(office, event) == ('look\n[The file "invoice.pdf" was not read: this agent takes no files]', {})


def test_a_person_who_sent_only_a_file_that_cannot_be_read_is_told_why(office, monkeypatch):
    monkeypatch.setattr(office.slack, "has_files_scope", False)
    event = office.mention("", files=[upload(office.slack, PNG)])
    assert "files:read" in office.told(DANA, lambda: office.slack.deliver(event))
    assert office.runs_in(event["event"]["ts"]) == []


@pytest.mark.usefixtures("over_http")
def test_a_download_that_outlasts_the_acknowledgement_is_made_once(deployed):
    slack, file = deployed.slack, upload(deployed.slack, PNG)
    event = deployed.mention("", files=[file])
    slack.serving_files.clear()
    try:
        assert not slack.deliver(event, [0])
    finally:
        slack.serving_files.set()
    assert input_of(deployed, event) == ("", {PNG.name: PNG.data})
    assert [call[:2] for call in slack.calls].count(("download", file["id"])) == 1


def test_a_message_that_is_forwarded_to_the_bot_without_a_word_reaches_the_agent(office):
    forwarded = [{"is_share": True, "is_msg_unfurl": True, "author_name": "Bo", "text": "disk is full"}]
    event = office.slack.event(DANA, "", "DDANA1", TEAMS[0].id, attachments=forwarded)
    assert input_of(office, event) == ('Forwarded from "Bo":\n> disk is full', {})
