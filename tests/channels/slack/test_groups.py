from interlock import ApprovalPolicy
from interlock.channels import Voter
from interlock.channels.slack import Slack
from tests.support.kit import mailer, pause
from tests.support.slack_server import SlackServer, Team


def test_a_vote_lapses_when_its_voter_leaves_the_user_group(serve_real, monkeypatch):
    team = Team("T1", "xoxb-good", {"COPS1"}, {"SSRE1": ["UANN1", "UBOB1", "UCY1"]})
    with SlackServer([team], {user: {"team_id": "T1"} for user in team.groups["SSRE1"]}) as server:
        monkeypatch.setenv("SLACK_API_URL", f'"{server.api_url}"')
        monkeypatch.setattr("interlock.channels.slack.workspace.FRESH_FOR", 0)
        slack = Slack("COPS1", bot_token="xoxb-good", signing_secret="s", user_groups={"sre": "SSRE1"})
        client = serve_real(mailer("a", approval=ApprovalPolicy(["group:sre"], quorum=2))[0], channels=[slack])
        request = pause(client)

        def approves(user):
            return client.decide(request.id, True, by=Voter(f"slack:{user}", "slack", "member", ("sre",)))

        approves("UANN1")
        team.groups["SSRE1"].remove("UANN1")
        assert approves("UBOB1").outcome == "counted"
        assert approves("UCY1").decided_by == "slack:ubob1, slack:ucy1"
