"""Wherever in a turn a secret stands, it reaches the tool and nothing else."""

import asyncio
import base64
import dataclasses
import itertools
import json
import logging
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from interlock import Agent, App, ConfigurationError, Context, Hook, LLMResponse, Scope, Secret, ToolCall, tool
from tests.conftest import Deployment
from tests.support.kit import Listener, StrictModel, calls, decide, run, stored
from tests.support.servers import RedisServer
from tests.support.waiting import until


@dataclasses.dataclass
class Account:
    password: Secret


class Key(BaseModel):
    value: SecretStr


def fails(message):
    raise ValueError(message)


def fails_in_a_group(message):
    raise ExceptionGroup("tasks", [ValueError(message)])


# What a tool does with its secret.
USES = {
    "text": lambda s: f"used {s}",
    "bytes": lambda s: f"connected with {s}\n".encode(),
    "bytes in a dict": lambda s: {"out": s.encode()},
    "JSON in JSON": lambda s: {"body": json.dumps({"inner": json.dumps({"rejected": s})})},
    "repr": lambda s: fails(f'bad "login" {s!r}'),
    "repr of bytes": lambda s: fails(f"refused {s.encode()}"),
    "at the cut": lambda s: fails("x" * 1982 + f" {s} was refused"),
    "in a group": lambda s: fails_in_a_group(f"refused {s}"),
    "URL": lambda s: f"GET /?p={quote(s)}",
    "Basic header": lambda s: base64.b64encode(f"ann:{s}".encode()).decode(),
}
# How the model passes it.
CALLS = {
    "plain": lambda s: ("login", {"password": s}),
    "list": lambda s: ("login", {"many": [s]}),
    "dataclass": lambda s: ("login", {"account": {"password": s}}),
    "model": lambda s: ("login", {"key": {"value": s}}),
    "misspelt name": lambda s: ("login", {"pasword": s}),
    "misspelt tool": lambda s: ("logn", {"password": s}),
    "other tool": lambda s: ("shell", {"command": "ls", "password": s}),
    "not a list": lambda s: ("login", {"many": s}),
    "not an object": lambda s: ("login", {"account": s}),
    "object as text": lambda s: ("login", {"account": json.dumps({"password": s})}),
    "ignored field": lambda s: ("login", {"key": {"value": "other-value", "password": s}}),
    "cut off": lambda s: ("login", json.dumps({"password": s})[:-2]),
    "repeated key": lambda s: ("login", f'{{"password": {json.dumps(s)}, "password": "other-value"}}'),
}
ELSEWHERE = ["remark", "reasoning", "call id", "call before", "call after", "gated call"]
LATER = ["answer", "later reasoning", "later call"]
WELL_FORMED = ("plain", "list", "dataclass", "model")


def replies(secret, how, quoted):
    def if_in(place, otherwise=""):
        return f"it is {secret}" if place in quoted else otherwise

    def shell(place, name="shell"):
        return [ToolCall(place, name, {"command": f"psql -p {secret}"})] if place in quoted else []

    own = ToolCall(if_in("call id", "own"), *CALLS[how](secret))
    turn = [*shell("call before"), own, *shell("call after"), *shell("gated call", "sudo")]
    yield LLMResponse(content=if_in("remark"), tool_calls=turn, opaque={"thinking": [if_in("reasoning")]})
    if later := shell("later call"):
        yield LLMResponse(tool_calls=later)
    yield LLMResponse(content=if_in("answer", "done"), opaque={"thinking": if_in("later reasoning")})


def test_a_secret_planted_anywhere_in_a_turn_is_in_no_store_channel_or_log(secret_key, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "interlock")
    got, hooked, numbers = [], [], itertools.count(1000)

    @tool(requires_confirmation=True)
    async def login(
        ctx: Context,
        password: Secret | None = None,
        many: list[Secret] | None = None,
        account: Account | None = None,
        key: Key | None = None,
    ):
        got.append(password or (many and many[0]) or (account and account.password) or key.value.get_secret_value())
        await ctx.progress(f"trying {got[-1]}")
        await ctx.step("try", lambda: got[-1].encode())
        return USES[ctx.metadata["use"]](got[-1])

    def shell(command: str):
        return f"ran {command}"

    class Spy(Hook):
        def after_model(self, response):
            hooked.append(response)

    tools = [login, tool(shell), tool(shell, name="sudo", requires_confirmation=True)]
    agent, listener = Agent("ops", StrictModel(), tools=tools, hooks=[Spy()]), Listener()

    @settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from(list(CALLS)),
        st.sampled_from(list(USES)),
        st.sets(st.sampled_from(ELSEWHERE + LATER)),
        st.sampled_from(["", ' "q\\', " horse battery staple", "ü/'❤️", "\n&<", "?token=abc;Pwd=d&"]),
    )
    def check(how, use, quoted, oddity):
        telltale = f"pw{next(numbers)}xyzzy"
        secret, scope = f"{telltale}{oddity}end", Scope(session=telltale[2:6])
        # What stood where no secret belongs is known only in its own turn.
        agent.llm = StrictModel(*replies(secret, how, quoted if how in WELL_FORMED else quoted - set(LATER)))
        result, seen = run(client, scope=scope, metadata={"use": use}), []
        while result.interrupted:
            seen.append(result)
            result = decide(client, result.interrupt.pending, True)
        assert result.status == "completed"
        assert how not in WELL_FORMED or got[-1] == secret
        until(lambda: any(each.kind == "run.ended" and each.run.run_id == result.run_id for each in listener.notices))
        places = {
            "disk": b"".join(each.read_bytes() for each in tmp_path.rglob("*.aof")).decode(errors="replace"),
            "log": caplog.text,
            "channel": repr(listener.notices),
            "hook": repr(hooked),
            "model": repr(agent.llm.heard),
            "client": repr([seen, result, list(client.events(result.run_id)), client.audit(result.run_id)]),
            "session": repr([client.sessions.load(scope=scope), client.history(result.run_id)]),
        }
        # In Base64, for each place in a group of three bytes at which it may begin.
        needles = [telltale, *(base64.b64encode(telltale[n:][:9].encode()).decode() for n in range(3))]
        assert [place for place, text in places.items() if any(needle in text for needle in needles)] == []
        listener.notices.clear()
        hooked.clear()
        caplog.clear()

    with RedisServer(tmp_path) as server, Deployment(server.url, "interlock") as serve:
        client = serve(agent, channels=[listener])
        check()


def test_a_corrected_call_may_show_what_was_misplaced_before(secret_key, serve_real):
    @tool(requires_confirmation=True)
    def login(host: str, password: Secret): ...

    wrong, right = ({name: "db-one", "password": "hunter22"} for name in ("hostname", "host"))
    model = StrictModel(calls(("login", wrong)), calls(("login", right)))
    assert run(serve_real(Agent("ops", model, tools=[login]))).interrupt.pending.arguments["host"] == "db-one"


def test_a_worker_that_can_meet_a_secret_needs_a_key_unless_it_is_in_memory(redis_server, namespace):
    @tool
    def login(password: Secret):
        return "in"

    def agent():
        return Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])

    with pytest.raises(ConfigurationError, match="set INTERLOCK_SECRET_KEY"):
        App([agent()], redis_url=redis_server.url, namespace=namespace).worker().start()
    assert agent().run("go").final_output == "done"


@pytest.mark.parametrize(
    "message",
    [
        "cannot reach postgres://app:hunter22@db:5432/shop",
        "cannot reach amqp://app:hun/ter@hunter22@mq",
        "bad DSN host=db password='hunter22 x' dbname=shop",
        "401 for https://api.test/v1?api_key=hunter22&page=2",
        "bad DSN app:hunter22@tcp(db:3306)/shop",
        "settings: {'user': 'app', 'password': 'hunter22'} and password = hunter22",
        "sent {'Authorization': 'Bearer hunter22'}",
    ],
)
def test_an_exception_is_logged_with_its_traceback_and_told_without_its_password(serve_real, caplog, message):
    @tool
    def query():
        fails(message)

    model = StrictModel(calls(("query", {})))
    run(serve_real(Agent("ops", model, tools=[query])))
    assert f"ValueError: {message[:7]}" in model.results[0].content
    assert "in query" in caplog.text
    assert "hunter22" not in repr([model.heard, caplog.text, stored(serve_real)])


def test_a_failed_run_is_logged_with_where_it_failed(serve_real, caplog):
    class Broken:
        async def chat(self, messages, *, tools):
            fails("no route to https://ann:hunter22@llm")

    assert run(serve_real(Agent("ops", Broken()))).status == "failed"
    until(lambda: "run of ops failed (model_error): ValueError: no route" in caplog.text)
    assert "in chat" in caplog.text
    assert "hunter22" not in caplog.text


def test_a_task_that_nobody_awaits_is_logged_without_its_message(secret_key, serve_real, caplog):
    @tool
    async def login(password: Secret):
        async def refresh():
            fails(f"refused {password}")

        await asyncio.wait([asyncio.create_task(refresh())])

    run(serve_real(Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])))
    until(lambda: "in refresh" in caplog.text)
    assert "hunter22" not in caplog.text
