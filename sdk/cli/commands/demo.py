"""`demo`: one blocked input and one approval, with nothing to set up."""

import logging
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.rule import Rule
from rich.text import Text

from interlock import LLM, Client
from interlock.channels.terminal import ask_yes_no, fields, inert, render_request
from interlock.cli import options
from interlock.cli.output.printing import console, say
from interlock.cli.output.run_views import timeline
from interlock.models import OpenAIChat, OpenAIResponses
from interlock.schemas.decisions import Approve, Reject
from interlock.schemas.errors import StateError
from interlock.schemas.results import RunResult

commands = options.Commands("Try it")
_WIDTH = 100


@commands.command()
def demo(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve without asking, for unattended use.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this real model. The key comes from OPENAI_API_KEY.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server for --model.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the scratch folder in place.")] = False,
) -> None:
    """Watch an agent ask before it deletes files. Needs no Redis and no API key."""
    if base_url and not model:
        raise typer.BadParameter("it needs --model NAME as well", param_hint="--base-url")
    server = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
    adapter = OpenAIChat if server and "api.openai.com" not in server else OpenAIResponses
    llm = adapter(model, base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY")) if model else None
    logging.getLogger("interlock").addHandler(logging.NullHandler())  # the demo says itself what went wrong
    console.width = min(console.width, _WIDTH)
    folder = Path(tempfile.mkdtemp(prefix="interlock-demo-"))
    try:
        _introduce(folder, model)
        _play(folder, llm, yes=yes)
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _introduce(folder: Path, model: str | None) -> None:
    console.print(Text.assemble(("Interlock demo", "bold"), ": an ops agent whose risky actions wait for you\n"))
    about_model = model or "scripted, so no API key is needed (--model NAME uses a real one)"
    rows = {"model": about_model, "tools": f"real; they act on {folder}", "queue": "in this process; no Redis needed"}
    console.print(fields(rows.items()))


def _play(folder: Path, llm: LLM | None, *, yes: bool) -> None:
    from interlock.cli.commands import demo_agent

    demo_agent.fill(folder)
    before = demo_agent.sizes(folder)
    agent = demo_agent.ops_agent(folder, llm)
    client = agent.client

    _heading("1. A guardrail stops a bad input before the model sees it")
    console.print(Text.assemble(("you> ", "bold cyan"), demo_agent.BLOCKED_INPUT, "\n"))
    _Narrator(client, client.submit(agent.name, demo_agent.BLOCKED_INPUT)).until_rest()

    _heading("2. A risky action waits for a person")
    console.print(Text.assemble(("you> ", "bold cyan"), demo_agent.TASK, "\n"))
    narrator = _Narrator(client, client.submit(agent.name, demo_agent.TASK))
    while (result := narrator.until_rest()).interrupt is not None:
        action = result.interrupt.pendings[0]
        console.print()
        console.print(render_request(action))
        if yes:
            say("Approved by --yes.", "bold")
        decision = Approve() if yes or ask_yes_no(console, "Approve?") else Reject("the operator said no")
        console.print()
        receipt = client.decide(action.id, decision, by=options.os_user(), digest=action.digest)
        if not receipt.taken:
            raise StateError(f"{receipt.outcome}: {receipt.message}")
    result.raise_for_error()

    _heading("3. The folder now")
    after = demo_agent.sizes(folder)
    console.print(
        fields(
            (name, inert(f"kept, {after[name]:,} kB") if name in after else inert("deleted", "red")) for name in before
        )
    )
    console.print("\nNext: put your own agent in an App and serve it with `interlock dev myapp:app`.")


def _heading(title: str) -> None:
    console.print()
    console.print(Rule(Text(title, style="bold"), align="left", style="dim"))


class _Narrator:
    """Draws a run's journal as it grows."""

    def __init__(self, client: Client, run_id: str) -> None:
        self._client = client
        self._run_id = run_id
        self._drawn = 0

    def until_rest(self) -> RunResult:
        result = None
        while result is None:
            with suppress(TimeoutError):
                result = self._client.wait(self._run_id, timeout=0.5)
            records = self._client.journal(self._run_id)
            if len(records) > self._drawn:
                console.print(timeline(records, skip=self._drawn))
                self._drawn = len(records)
        return result
