"""The agent of `chatops`, in Slack and in Teams at once."""

from interlock import Agent, App, Person
from interlock.channels import slack, teams
from interlock.models import FunctionLLM
from tests.apps.chatops import approval, follow_orders, gated, tools
from tests.support import effects
from tests.support.teams_server import object_id

OPS, PROD, ACME = (f"19:{name}@thread.tacv2" for name in ("ops", "prod", "acme"))
people = {
    name: Person(slack=f"U{name}1", teams=object_id(name), tenants=["acme"] if name == "olga" else [])
    for name in ("alice", "bob", "dana", "olga")
}
ops = Agent("ops", FunctionLLM(follow_orders), tools=[*tools, gated("fresh", fresh_sign_in=60)], approval=approval)
in_teams = [teams.Route(PROD, tool="release"), teams.Route(ACME, tenant="acme")]
in_slack = [slack.Route("CACME1", tenant="acme"), slack.Route("CPROD1", tool="release")]
app = App(
    [ops],
    namespace=effects.NAMESPACE,
    people=people,
    channels=[
        slack.Slack("COPS1", routes=in_slack, tenants=["default", "acme"]),
        teams.Teams(OPS, routes=in_teams, tenants=["default", "acme"]),
    ],
)
