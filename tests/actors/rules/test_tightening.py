"""Rules are drawn at random, and real runs show what they let through."""

from itertools import combinations

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from interlock import Agent, ApprovalPolicy, tool
from interlock.schemas.request_history import opened_request
from tests.actors.rules.kit import WRITING, Puppet, play, rules
from tests.support.kit import records

PEOPLE = ("ann", "bob", "cy")
TEAMS = [set(team) for size in range(4) for team in combinations(PEOPLE, size)]
MARKS = {
    "plain": {},
    "writes": {"effect": "write"},
    "confirms": {"requires_confirmation": True},
    "own_policy": {"approval": ApprovalPolicy(["ann", "bob"], 2), "effect": "write"},
    "own_function": {"requires_confirmation": lambda arguments: True, "effect": "write"},
}
CALLS = [(name, {"n": n}) for name in MARKS for n in (0, 1)]

conditions = st.sampled_from(
    [
        "true",
        "args.n == 1",
        "args.n < 1",
        'effect == "write"',
        "1 / args.n == 1",
        *(f'tool == "{name}"' for name in MARKS),
    ]
)
policies = st.lists(st.sampled_from(PEOPLE), min_size=1, unique=True).flatmap(
    lambda names: st.fixed_dictionaries({"approvers": st.just(names), "quorum": st.integers(1, len(names))})
)
TWO_PARTS = [{"approvers": ["ann", "bob"]}, {"approvers": ["bob", "cy"]}]
tightening = st.one_of(st.just({"deny": "No."}), (policies | st.just(TWO_PARTS)).map(lambda each: {"approval": each}))


def is_enough(team, terms):
    """By brute force, and not as the code seats people."""

    def fills(parts, free):
        if not parts:
            return True
        able = free & set(parts[0].approvers)
        return any(fills(parts[1:], free - set(chosen)) for chosen in combinations(able, parts[0].quorum))

    return all(fills(group, team) for group in terms.groups)


def test_a_deny_or_approval_rule_never_lets_more_run_and_no_allow_lifts_a_tools_own_gate(serve_real):
    tools = [
        tool(
            lambda n: "ran", name=name, parameters={"type": "object", "properties": {"n": {"type": "integer"}}}, **marks
        )
        for name, marks in MARKS.items()
    ]
    client = serve_real(Agent("ops", Puppet(), tools=tools, policy=WRITING, approval=ApprovalPolicy(["cy"])))
    narrowed, lifted = [], []

    def who_can_run(drawn):
        """For each call, the teams whose approvals let it run. The empty team is among them if nobody is asked."""
        client.rules.apply(rules(*((f"r{n}", *rule) for n, rule in enumerate(drawn))), by="sec")
        run_id = play(client, CALLS).run_id
        denied = {each.facts["call"] for each in records(client, run_id, "call_denied")}
        asked = {each.call: each.terms for each in map(opened_request, records(client, run_id, "request_opened"))}
        client.cancel(run_id)
        return [
            [] if call in denied else [team for team in TEAMS if call not in asked or is_enough(team, asked[call])]
            for call in range(len(CALLS))
        ]

    without_rules = who_can_run([])

    @settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(
        st.lists(st.tuples(conditions, tightening | st.just({"allow": True})), max_size=4),
        st.tuples(conditions, tightening),
    )
    @example([("true", {"allow": True})], ("true", {"approval": {"approvers": ["bob"]}}))
    def check(drawn, added):
        before, after = who_can_run(drawn), who_can_run([added, *drawn])
        for (name, _), base, earlier, later in zip(CALLS, without_rules, before, after, strict=True):
            assert all(team in earlier for team in later), name
            assert name == "writes" or all(team in base for team in earlier), name
            narrowed.append(later != earlier)
            lifted.append(len(earlier) > len(base))

    check()
    assert any(narrowed)
    assert any(lifted)
