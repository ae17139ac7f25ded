import codecs
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interlock import RulesError
from interlock.agents.rules.conditions import Subject, condition
from interlock.agents.rules.file import read_rules
from interlock.agents.rules.ruleset import Rule, RuleSet, verdict_on

FILE = """\
rules:
  - name: no
    when: tool == "deploy" && args.target == "on"
    deny: Gefroren bis Montag ❄️
  - name: on
    when: >-
      !(args.target in ["dev", "on"])
    approval: {approvers: [no, "group:sre"], quorum: 2, timeout: 1h30m, require_note: yes}
tests:
  - call: {tool: deploy, args: {target: on}}
    expect: deny
  - call: {tool: deploy, args: {target: 007}, now: 2027-01-01}
    expect: approval
"""


def one(when, does="deny: No way."):
    return f"rules:\n  - name: r\n    when: {when}\n    {does}\n"


def outcome(when, **args):
    return verdict_on(Subject(tool="t", args=args), [RuleSet(read_rules(one(when, "allow: true")).rules)]).outcome


@pytest.mark.parametrize(
    "saved",
    [
        FILE,
        codecs.BOM_UTF8 + FILE.encode(),
        "\ufeff" + FILE,
        FILE.replace("\n", "\r\n"),
        FILE.encode("utf-16"),
        "---\n" + FILE.replace("\n", "  \n").replace('"])  ', '"])').rstrip(),
        FILE.replace("rules:", "Rules:")
        .replace("require_note", "Require-Note")
        .replace("expect: deny", "expect: DENY"),
    ],
)
def test_a_file_reads_as_meant_however_it_was_saved(saved):
    file = read_rules(saved)
    freeze, production = file.rules
    assert (freeze.name, freeze.reason, production.name) == ("no", "Gefroren bis Montag ❄️", "on")
    terms = production.terms
    assert (terms.approvers, terms.quorum, terms.timeout, terms.require_note) == (("no", "group:sre"), 2, 5400, True)
    assert [case.subject.args["target"] for case in file.cases] == ["on", "007"]
    assert file.failures() == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (one('tol == "x"'), "line 3: .*undeclared reference to 'tol'.*the variables are tool"),
        (one("tool =="), "line 3: .*Syntax error"),
        (one("tool"), "line 3: .*not true or false"),
        (one("tool == 1"), "line 3: .*no matching overload"),
        (one('tool.matches("(")'), "line 3: "),
        (one('now > timestamp("Monday")'), "line 3: "),
        (one('!("a" in called)'), "line 3: .*in quotes"),
        (one('! tool.startsWith("a")'), "line 3: .*must be in quotes"),
        (one('"a" in called'), "line 3: .*put a value in quotes"),
        (one('tool.replace("", tool) == ""'), "line 3: .*may cost too much"),
        (one(" || ".join(["true"] * 300)), "line 3: .*the limit is 2,000"),
        (one("args.l.map(a, [a, a]) == []"), "line 3: .*holds only constants"),
        (one("args.l.all(a, '''\"''' == \"\" || [[1],{1:a}].all(b, b == b))"), "line 3: .*holds only constants"),
        (one('user == "Dev"'), "line 3: .*lower case"),
        (one('effect != "Write"'), "line 3: .*read, write"),
        (one("true", "deny: null"), "line 4: deny takes the reason"),
        (one("true", "denny: x"), "line 4: .*did you mean deny"),
        (one("true", "deny: true"), "line 4: deny takes the reason"),
        (one("true", "allow: no"), "line 4: allow can only be true"),
        (one("true", "deny: x\n    allow: true"), "line 2: .*exactly one"),
        (one("true", "deny: x\n    when: false"), "line 5: 'when' is given twice"),
        (one("true", "approval: {aprovers: [a]}"), "line 4: .*did you mean approvers"),
        (one("true", "approval: {approvers: [a], quorum: 2}"), "line 4: quorum is 2"),
        (one("true", "approval: {timeout: soon}"), "line 4: timeout must be a time"),
        (
            one("true") + one("true").replace("name: r", "name: R").removeprefix("rules:\n"),
            "line 5: there are two rules named",
        ),
        (one("true") + "---\n" + one("true"), "line 5: "),
        (one("true") + "tests:\n  - {call: {tol: x}, expect: deny}", "line 6: .*did you mean tool"),
        (one("true").replace("    when", "\twhen"), "line 3: .*indent with spaces"),
        (one("true", "deny: für").encode("cp1252"), "line 4: the file is not in UTF-8"),
        (one("true").replace("name: ", "name:\xa0"), "line 2: it has a no-break"),
        ("# nothing\n", "line 1: the file is empty"),
        ("rules: []\ntests: [{expect: none, call: {tool: t, args: &a {b: *a}}}]", "line [12]: "),
        ("#" * 300_000, "over the limit"),
    ],
    ids=lambda each: ascii(each)[:50],
)
def test_a_fault_refuses_the_file_and_names_its_line(text, error):
    with pytest.raises(RulesError, match=error):
        read_rules(text)


def test_a_failing_case_names_its_line_and_the_rule():
    [failure] = read_rules(FILE.replace("expect: deny", "expect: none")).failures()
    assert failure == "line 10: expected none, got deny (no: Gefroren bis Montag ❄️)"


def test_conditions_see_what_the_tool_would_get():
    assert outcome('args.command == "ls"', command="ls") == "allow"
    assert outcome("called == [] && 2 in args.pair", pair=(1, 2)) == "allow"
    assert outcome('args.command == "ls"', command="ls\0; rm -rf /") == "none"
    assert outcome("args.amount < 100", amount=10**30) == "none"
    assert outcome("args.amount < 100", amount=99.5) == "allow"


def test_a_loop_may_index_and_look_in_constants():
    assert outcome('args["l"].all(a, a[args.k] in ["x", r"y"])', l=[{"n": "y"}], k="n") == "allow"


def test_a_condition_that_loops_too_long_denies():
    assert outcome("args.a.all(x, args.a.all(y, x == y))", a=[1] * 10) == "allow"
    assert outcome("args.a.all(x, args.a.all(y, x == y))", a=[1] * 1000) == "deny"


ATOMS = [
    'tool == "a"',
    'tool != "b"',
    "args.n == 1",
    "has(args.n)",
    "args.?n.orValue(0) == 1",
    '"a" in called',
    "now.getSeconds() == 0",
    "called.all(x, x == tool)",
    '["a"].exists(x, x == tool || args.n == 0)',
]
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "!({})",
                "({}) && ({})",
                "({}) || ({})",
                "({}) ? ({}) : ({})",
                "({}) == ({})",
                'tool == "a" && {} || {}',
                'tool == "a" && {} ? ({}) : ({})',
            ]
        ),
        inner,
        inner,
        inner,
    ),
    max_leaves=7,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(expressions)
def test_skipping_and_remembering_conditions_changes_no_verdict(when):
    asked = condition(when)
    ruleset = RuleSet([Rule("r", asked, "allow")])
    for tool, args, called, now in product("ab", ({}, {"n": 0}, {"n": 1}), ((), ("a",)), (0, 1)):
        subject = Subject(tool=tool, args=args, called=called, now=now)
        try:
            expected = "allow" if asked.holds(subject.activation()) else "none"
        except ValueError:
            expected = "deny"
        assert verdict_on(subject, [ruleset]).outcome == expected
