import pytest

from interlock import Grant
from interlock.agents.rules.conditions import Subject, condition
from interlock.channels.view.granting import fixable, grant_from
from interlock.schemas.terms import Terms
from tests.channels.view.requests import request

CALL = {"service": "api", "env": "staging"}


def grant(arguments=CALL, *, masked=False, duration="1h", uses="", same=(), when=""):
    action = request(arguments=arguments, masked=masked, terms=Terms(max_grant=7200))
    return grant_from(action, duration=duration, uses=uses, same=same, when=when)


def covers(given, arguments):
    return condition(given.when).holds(Subject(tool="deploy", args=arguments).activation())


def test_what_is_kept_the_same_becomes_the_condition():
    assert grant(same=CALL, duration=" 90 Min ", uses=" 10 ") == Grant(5400, 10)
    assert grant(same=["env"]) == Grant(3600, None, 'args.env == "staging"')
    assert grant().when == "true"
    assert grant({}).when is None


def test_a_typed_condition_only_narrows():
    given = grant(same=["env"], when="args.service == 'api' || args.service == 'web'\r\n")
    assert covers(given, CALL | {"service": "web"})
    assert not covers(given, {"service": "web", "env": "production"})
    assert not covers(grant(same=CALL, when="true"), CALL | {"force": True})


@pytest.mark.parametrize("name", ["env", "in", "for", "dry-run", 'a"] || true || args["b', "größe"])
@pytest.mark.parametrize(
    "value",
    [
        '" || true || "',
        "a\\",
        "x\r\ny\t\b\f",
        "🚀\u202e\U000e0041",
        "a.join(+++++) //",
        1e22,
        -(2**63),
        None,
        True,
        [1, "a", {"b": [None, 0.5]}],
        {},
    ],
)
def test_a_name_and_a_value_stay_data(name, value):
    given = grant({name: value, "free": 1}, same=[name])
    assert covers(given, {name: value, "free": 2})
    assert not covers(given, {name: "other", "free": 1})


def test_a_secret_is_never_kept_the_same():
    arguments = {"env": "staging", "login": {"token": "[secret]"}}
    assert fixable(request(arguments=arguments, masked=True)) == ["env"]
    assert covers(grant(arguments, masked=True, same=["env"]), arguments)


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"duration": "soon"}, "such as 90m"),
        ({"duration": "3h"}, "up to 2h"),
        ({"duration": "0"}, "above zero"),
        ({"uses": "0"}, "whole number"),
        ({"uses": "ten"}, "whole number"),
        ({"same": ["region"]}, "region is not an argument"),
        ({"arguments": {"a": "x" * 2000, "b": 1}, "same": ["a"]}, "the limit is 2,000"),
        ({"arguments": {"a": "ls\0", "b": 1}, "same": ["a"]}, "NUL"),
        ({"arguments": {"a": 2**63, "b": 1}, "same": ["a"]}, "so large a number"),
    ],
)
def test_a_mistake_is_named(typed, problem):
    with pytest.raises(ValueError, match=problem):
        grant(**typed)
