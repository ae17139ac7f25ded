"""Each feature through each interface that has it, on a small input and on one a hundred times larger."""

import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console
from rich.table import Table

from interlock import Client, File, Message, Scope

from ..errors import expect
from ..inbox import HIDDEN
from ..rig import Figures, Rig
from ..servers import HOST, INTERLOCK, SYSTEMS, free_port, listening
from . import Workload

APP = f"{SYSTEMS}.interlock_wide:app"
TIMES = 5
RIGHTS = ["submit", "read", "decide", "operator", "audit", "call"]
_SAID = "the release of billing is late, so write to ann@example.com 🎉 über 4111 1111 1111 1111 **today**"

Case = tuple[str, str, Callable[[], object]]  # a feature, an interface, and one use of it


def text(size: int) -> str:
    return " ".join(random.choices(_SAID.split(), k=size // 6))


class Uses:
    """One tenant, which has `scale` times the small amount of everything."""

    def __init__(self, rig: Rig, url: str, scale: int, cards: list[Any], stack: ExitStack) -> None:
        assert rig.server is not None
        self._rig, self._scale, self._cards, self._tenant = rig, scale, cards, f"scale-{scale}"
        self._any = stack.enter_context(Client(rig.server.url))
        self._client = stack.enter_context(Client(rig.server.url, tenant=self._tenant))
        secret = self._any.tokens.create("ann", rights=RIGHTS, tenant=self._tenant).secret
        self._web = stack.enter_context(
            httpx.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}, timeout=60)
        )
        self._text, self._notes, self._numbers = text(1000 * scale), [text(60) for _ in range(5 * scale)], count()
        self._secret = secret

    def cases(self) -> Iterator[Case]:
        client, scale, page = self._client, self._scale, 2 * self._scale
        answered, looped = self._run(f"say {self._text}"), self._run(f"loop {2 * scale}")
        request, *_ = [self._pause(self._notes if n == 0 else ["a note"]) for n in range(page)]
        self._sign_in()
        for agent, feature in (("plain", "a run of 1 KB"), ("guarded", "the same through RedactPII")):
            yield feature, "Python", partial(self._run, f"say {self._text}", agent)
            yield feature, "HTTP", partial(self._run_over_http, agent)
            yield feature, "CLI", partial(self._command, "run", agent, "-", given=f"say {self._text}")
        yield "a run of 2 tool turns", "Python", partial(self._run, f"loop {2 * scale}")
        file = File(b"%PDF-1.7" + random.randbytes(50_000 * scale), "application/pdf")
        yield "a run with a file of 50 KB", "Python", partial(self._run, "say this", files=[file])
        scope = Scope(self._tenant, "ann", "chat")
        client.sessions.append_many([Message("user", text(300)) for _ in range(20 * scale)], scope=scope)
        yield "a session of 20 messages", "Python", partial(client.sessions.load, scope=scope)
        yield "a turn in that session", "Python", partial(self._run, "say this", scope=scope)
        for feature, call, path, words in (
            ("a result of 1 KB", partial(client.get, answered), f"runs/{answered}", ("show", answered)),
            ("events of 2 turns", lambda: list(client.events(looped)), f"runs/{looped}/events", ("show", looped)),
            ("their audit", partial(client.audit, looped), f"runs/{looped}/audit", ("audit", "export", looped)),
            ("their checkpoints", partial(client.history, looped), "", ("history", looped)),
            ("a page of 2 runs", partial(client.runs, limit=page), f"runs?limit={page}", ("runs", "--limit", page)),
            (
                "a page of 2 requests",
                partial(client.pending, limit=page),
                f"requests?limit={page}",
                ("pending", "--limit", page),
            ),
            ("a usage report", partial(client.tenants.usage, since="today"), "usage", ()),
        ):
            yield feature, "Python", call
            yield from [(feature, "HTTP", partial(self._get, f"/v1/{path}"))] if path else ()
            yield from [(feature, "CLI", partial(self._command, *words))] if words else ()
        yield "events of 2 turns", "inbox", partial(self._get, f"/runs/{looped}")
        yield "a result of 1 KB", "inbox", partial(self._get, f"/runs/{answered}")
        yield "a page of 2 requests", "inbox", partial(self._get, "/")
        yield "a request with 5 notes", "inbox", partial(self._get, f"/requests/{request}")
        yield "a request with 5 notes", "Slack", self._card
        yield "such a request, approved", "Python", lambda: client.decide(self._pause(self._notes), True, by="ann")
        yield "such a request, approved", "HTTP", self._approve_over_http
        yield "an allowed call with 5 notes", "gateway", self._call
        yield "a fork of 2 turns", "Python", lambda: client.wait(client.fork(looped, client.history(looped)[-1]))
        yield "applying 2 rules", "Python", self._apply_rules

    def _run(self, input: str, agent: str = "plain", **options: Any) -> str:
        result = self._client.wait(self._client.submit(agent, input, **options))
        expect("how a run ended", result.status, "completed")
        return result.run_id

    def _pause(self, notes: list[str]) -> str:
        interrupt = self._client.wait(self._client.submit("plain", f"publish {json.dumps(notes)}")).interrupt
        assert interrupt is not None
        return interrupt.pending.id

    def _get(self, path: str) -> str:
        return self._web.get(path).raise_for_status().text

    def _post(self, path: str, **body: object) -> Any:
        return self._web.post(path, json=body).raise_for_status().json()

    def _sign_in(self) -> None:
        self._web.post("/sign-in", data=dict(HIDDEN.findall(self._get("/sign-in"))) | {"token": self._secret})

    def _run_over_http(self, agent: str) -> None:
        run_id = self._post("/v1/runs", agent=agent, input=f"say {self._text}")["run_id"]
        expect("the end of the events", "run_ended" in self._get(f"/v1/runs/{run_id}/events"), True)

    def _approve_over_http(self) -> None:
        receipt = self._post(f"/v1/requests/{self._pause(self._notes)}/decision", verdict="approve")
        expect("a receipt", receipt["outcome"], "accepted")

    def _call(self) -> None:
        call = {
            "tool": "count",
            "arguments": {"notes": self._notes},
            "ticket": f"t{next(self._numbers)}",
            "runner": "gateway",
        }
        expect("a call's result", self._post("/v1/gateways/desk/calls?wait=20", **call)["text"], str(len(self._notes)))

    def _card(self) -> None:
        before = len(self._cards)
        self._any.submit("plain", f"publish {json.dumps(self._notes)}", scope=Scope("slack"))
        self._rig.processes.wait_until("a card", lambda: bool(time.sleep(0.0005) or len(self._cards) > before))

    def _apply_rules(self) -> None:
        round = next(self._numbers)
        rules = [
            {"name": f"r{n}", "when": f"tool == 't{n}_{round}'", "deny": "Not now."} for n in range(2 * self._scale)
        ]
        self._any.rules.apply(json.dumps({"rules": rules}), by="bench", tenant=f"rules-{self._scale}")

    def _command(self, *words: object, given: str = "") -> None:
        environment = self._rig.processes.environment | {"INTERLOCK_TENANT": self._tenant}
        done = subprocess.run(
            [INTERLOCK, *map(str, words)], input=given, env=environment, capture_output=True, text=True
        )
        expect(f"status of `interlock {words[0]}`: {done.stderr}", done.returncode, 0)


def timed(use: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        use()
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    sys.path.append(str(Path(__file__).parents[3]))  # last, since its agents/ would hide a peer's package
    from ops.chaos_rig.chat import Chat

    chat, port, ms = Chat(), free_port(), dict[tuple[str, str], list[float]]()
    rig.server.start(rig.processes)
    with ExitStack() as stack:
        stack.enter_context(chat.server)
        rig.processes.environment |= chat.env() | {"REDIS_URL": rig.server.url}
        rig.processes.start("worker", [INTERLOCK, "worker", APP])
        listening(rig.processes, port, [INTERLOCK, "serve", APP, "--port", port], role="serve")
        allow = {"rules": [{"name": "counts", "when": "tool == 'count'", "allow": True}]}
        rig.processes.wait_until(
            "the worker", lambda: bool(time.sleep(0.05) or "worker ready" in rig.processes.log_tails())
        )
        stack.enter_context(Client(rig.server.url)).rules.apply(json.dumps(allow), by="bench")
        for scale in (1, 100):
            for feature, interface, use in Uses(
                rig, f"http://{HOST}:{port}", scale, chat.server.messages, stack
            ).cases():
                ms.setdefault((feature, interface), []).append(timed(use, 3 if interface == "CLI" else TIMES))
    table = Table("feature, on the small input", "through", "ms", "100 times larger", box=None)
    for (feature, interface), (small, large) in ms.items():
        table.add_row(feature, interface, f"{small:,.1f}", f"{large:,.1f}")
    Console(stderr=True).print(table)
    figures = {
        f"{feature}, {way}, {size}": each[n]
        for (feature, way), each in ms.items()
        for n, size in enumerate(("small", "large"))
    }
    return figures | {
        "slowest_ms": max(large for _, large in ms.values()),
        "growth": max(b / a for a, b in ms.values()),
    }


WORKLOAD = Workload(measure, columns={"slowest_ms": "slowest, ms", "growth": "most growth"}, interlock_only=True)
