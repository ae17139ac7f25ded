"""Gate functions get the tool's own values, and no way of spelling a comparison lets a call through."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import uuid
from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from interlock import Agent, ApprovalPolicy, Scope, Tool, tool
from interlock.agents.tools.gate_functions import ask_gate
from tests.support.kit import StrictModel, calls, decide, pause, records, run

ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


class Env(enum.Enum):
    STAGING = "staging"
    PRODUCTION = "production"


class Target(BaseModel):
    env: Env
    root: Path


@dataclasses.dataclass(frozen=True)
class Window:
    day: datetime.date


def deploy(
    env: Env,
    amount: Decimal,
    id: uuid.UUID,
    path: Path,
    target: Target,
    window: Window,
    also: set[Env],
    pair: tuple[str, int],
    by_env: dict[Env, int],
):
    return "deployed"


def arguments(env, amount, id, path, day):
    return {
        "env": env,
        "amount": amount,
        "id": id,
        "path": path,
        "target": {"env": env, "root": path},
        "window": {"day": day},
        "also": [env],
        "pair": [env, 1],
        "by_env": {env: 1},
    }


RISKY = arguments("production", 500.25, ID, "/etc", "2026-12-31")
HARMLESS = arguments("staging", "5", str(uuid.UUID(int=1)), "/tmp", "2026-01-05")


def matches(a):
    match a:
        case {"env": "production"}:
            return True
    return False


@functools.cache
def is_production(env):
    return env == "production"


CONDITIONS = {
    "member": lambda a: a["env"] == Env.PRODUCTION,
    "identity": lambda a: a["env"] is Env.PRODUCTION,
    "not the other member": lambda a: a["env"] is not Env.STAGING,
    "not among members": lambda a: a["env"] not in {Env.STAGING},
    "logged, then identity": lambda a: f"{a['env']}" != "" and a["env"] is not Env.STAGING,
    "decimal": lambda a: a["amount"] > 100,
    "text": lambda a: a["env"] == "production",
    "text on the left": lambda a: "production" == a.get("env"),  # noqa: SIM300
    "text in a tuple": lambda a: a["env"] in ("canary", "production"),
    "text in a set": lambda a: a["env"] in {"canary", "production"},
    "text as a key": lambda a: {"production": True}.get(a["env"], False),
    "text of str()": lambda a: str(a["env"]) == "production",
    "text in an f-string": lambda a: f"{a['env']}-eu".startswith("prod"),
    "text among the values": lambda a: "production" in a.values(),
    "text through **": lambda a: (lambda env, **_: env == "production")(**a),
    "two f-strings": lambda a: f"{a['env']}" == "production" and f"{a['target'].env}" == "production",
    "match": matches,
    "match on a model": lambda a: matches(a["target"]),
    "scan for text": lambda a: any("prod" in each for each in a.values() if isinstance(each, str)),
    "cached helper": lambda a: is_production(a["env"]),
    "format spec": lambda a: f"{a['env']:s}" == "production",
    "another spelling of a path": lambda a: a["path"] == "/etc/",
    "neither of two members": lambda a: a["env"] is not Env.STAGING and a["target"].env != Env.STAGING,
    "no such member in a set": lambda a: Env.STAGING not in a["also"],
    "uuid": lambda a: a["id"] == ID,
    "path": lambda a: a["path"] in {"/etc", "/usr"},
    "date in a dataclass": lambda a: a["window"].day == "2026-12-31",
    "dataclass as a dict": lambda a: a["window"] == {"day": "2026-12-31"},
    "field of a model": lambda a: a["target"].env == "production" and a["target"].root == "/etc",
    "item of a set": lambda a: "production" in a["also"],
    "tuple as a list": lambda a: a["pair"] == ["production", 1],
    "key of a dict": lambda a: "production" in a["by_env"],
    "text and a decimal": lambda a: a["env"] == "production" and a["amount"] > 100,
    "identity and two texts": lambda a: a["env"] is Env.PRODUCTION and a["id"] == ID and a["path"] == "/etc",
    "identity and text of one enum": lambda a: a["env"] is Env.PRODUCTION and a["target"].env == "production",
}
STRICT, LAX = ApprovalPolicy(["cto"]), ApprovalPolicy(["*"])


def asked(serve, **gates):
    """The approvers of a risky call and of a harmless one, by call id, for those that wait."""
    model = StrictModel(calls(("deploy", RISKY), ("deploy", HARMLESS), ("deploy", RISKY)))
    client = serve(Agent("ops", model, tools=[tool(deploy, **gates)]))
    result = run(client)
    assert not records(client, result.run_id, "call_denied")
    found = {each.call_id: each.approvers for each in result.interrupt.pendings}
    assert found.pop("c2") == found["c0"], "the same call again got another answer"
    return found


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_gate_asks_about_just_the_risky_call_however_it_compares(serve_real, name):
    assert asked(serve_real, requires_confirmation=CONDITIONS[name]) == {"c0": None}


@pytest.mark.parametrize("name", ["identity", "logged, then identity", "text", "text as a key", "text and a decimal"])
def test_an_approval_function_gives_the_policy_that_it_means(serve_real, name):
    chosen = asked(serve_real, approval=lambda a: STRICT if CONDITIONS[name](a) else LAX)
    assert chosen == {"c0": ("cto",), "c1": ("*",)}


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        ({"requires_confirmation": lambda a: a["path"].startswith("/etc")}, "startswith"),
        ({"requires_confirmation": lambda a: a["target"]["env"] == "production"}, "subscriptable"),
        ({"requires_confirmation": lambda a: a["env"] == "production" and 1 / 0}, "ZeroDivisionError"),
        ({"approval": lambda a: STRICT if "PROD" in str(a["env"]) else LAX}, "how env is spelled"),
    ],
)
def test_a_gate_that_cannot_be_read_refuses_the_call_with_the_cause(serve_real, gates, cause):
    model = StrictModel(calls(("deploy", RISKY)))
    run(serve_real(Agent("ops", model, tools=[tool(deploy, **gates)])))
    assert "check_failed" in model.results[0].content
    assert cause in model.results[0].content


def test_every_gate_function_may_take_the_runs_context(serve):
    seen = {}

    def gate(name, answer):
        def ask(a, ctx):
            seen.setdefault(name, (a["env"], ctx.run_id, ctx.scope.user, dict(ctx.metadata)))
            ctx.metadata.clear()
            return answer

        return ask

    answers = {"requires_confirmation": True, "approval": None, "preview": "a diff", "exclusive": Env.PRODUCTION}
    gated = tool(deploy, **{name: gate(name, answer) for name, answer in answers.items()})
    client = serve(Agent("ops", StrictModel(calls(("deploy", RISKY))), tools=[gated]))
    request = pause(client, scope=Scope(user="ann"), metadata={"ticket": 7})
    assert seen == dict.fromkeys(answers, (Env.PRODUCTION, request.run_id, "ann", {"ticket": 7}))
    assert decide(client, request, True).final_output == "done"


def test_a_second_parameter_with_a_default_keeps_it(serve_real):
    assert asked(serve_real, requires_confirmation=lambda a, limit=100: a["amount"] > limit) == {"c0": None}


def test_a_subclass_gets_the_same_values(serve_real):
    class Restart(Tool):
        def run(self, env: Env): ...

        def needs_confirmation(self, parameters):
            return parameters["env"] is Env.PRODUCTION

    model = StrictModel(calls(("Restart", {"env": "production"})))
    assert pause(serve_real(Agent("ops", model, tools=[Restart()]))).arguments == {"env": "production"}


def test_a_policy_may_be_looked_up_by_member_and_name_the_value_in_its_message(serve_real):
    by_member = {Env.STAGING: LAX}
    assert asked(serve_real, approval=lambda a: by_member.get(a["env"], STRICT)) == {"c0": ("cto",), "c1": ("*",)}
    assert len(asked(serve_real, approval=lambda a: ApprovalPolicy(message=f"Deploy to {a['env']}?"))) == 2


def test_a_set_is_previewed_in_one_order_however_its_hashes_collide():
    for size in range(2, 40):
        numbers = {64 * n * n for n in reversed(range(size))}
        preview = ask_gate("preview", lambda a: str(list(a["ports"])), {"ports": numbers}, None)
        assert asyncio.run(preview) == str(sorted(numbers))


def test_a_preview_of_a_set_has_one_order_and_one_of_plain_values_gets_a_plain_dict(serve_real):
    @tool(requires_confirmation=True, preview=lambda a: ",".join(a["hosts"]))
    def drain(hosts: set[str]): ...

    @tool(requires_confirmation=True, preview=yaml.safe_dump)
    def restart(host: str): ...

    model = StrictModel(calls(("drain", {"hosts": list("jihgfedcba")}), ("restart", {"host": "a"})))
    requests = run(serve_real(Agent("ops", model, tools=[drain, restart]))).interrupt.pendings
    assert [each.preview for each in requests] == [",".join("abcdefghij"), "host: a\n"]


class Node(BaseModel):
    env: Env
    left: "Node | None" = None
    right: "Node | None" = None


def test_a_gate_is_asked_no_more_often_about_a_larger_argument(serve_real):
    def tree(depth):
        return {"env": "staging", "left": tree(depth - 1), "right": tree(depth - 1)} if depth else None

    def times_asked(depth):
        asked = []

        @tool(requires_confirmation=lambda a: asked.append(a["root"].env) is not None)
        def plan(root: Node): ...

        run(serve_real(Agent("ops", StrictModel(calls(("plan", {"root": tree(depth)}))), tools=[plan])))
        return len(asked)

    assert times_asked(6) == times_asked(2) > 0
