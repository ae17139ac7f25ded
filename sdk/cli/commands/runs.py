"""`run`, `runs`, `show`, `cancel`, `history` and `fork`."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
import typer
from msgspec import structs

from interlock.channels.terminal import inert
from interlock.channels.view.narration import answer_of
from interlock.channels.view.text import literal
from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.output import run_views
from interlock.cli.output.printing import console, present, print_json, say, short_time, table
from interlock.cli.output.status import Exit, complain, note
from interlock.client.blocking import Client
from interlock.client.trails import examine
from interlock.schemas.checkpoints import Checkpoint
from interlock.schemas.errors import StateError
from interlock.schemas.exact import read_exactly
from interlock.schemas.files import File, media_type_of
from interlock.schemas.limits import MAX_FILE_BYTES
from interlock.schemas.messages import Message
from interlock.schemas.results import RunResult
from interlock.schemas.run import LIVE, RunStatus
from interlock.schemas.scope import DEFAULT_TENANT, Scope
from interlock.schemas.text import abridged

commands = options.Commands("Runs")
_HINT_AFTER = 5.0


@dataclass(frozen=True)
class Starting:
    """The options of a command that starts a run."""

    by: options.By = options.LOGIN
    wait: Annotated[bool, typer.Option(help="With --no-wait, print the run id and return.")] = True
    timeout: Annotated[float | None, options.duration("Stop waiting after this; the run goes on.")] = None
    as_json: options.Json = False


@commands.command()
def run(
    agent: Annotated[str, typer.Argument(metavar="AGENT", callback=options.name, help="The agent's name.")],
    message: Annotated[str, typer.Argument(metavar="INPUT", help="What to tell it; - reads standard input.")],
    where: Within,
    start: Starting,
    user: Annotated[str | None, options.named("Whose run it is.")] = None,
    session: Annotated[str | None, options.named("Share this session's history.")] = None,
    idempotency_key: Annotated[str | None, options.named("The same key gives the same run.")] = None,
    file: Annotated[
        list[typer.FileBinaryRead] | None, typer.Option(metavar="PATH", help="An image or a PDF. May be repeated.")
    ] = None,
) -> None:
    """Start a run, and wait until it ends or needs a person."""
    text = _read_input() if message == "-" else message
    files = [_read_file(each) for each in file or ()]
    scope = Scope(where.tenant or DEFAULT_TENANT, user, session)
    with where.connect() as client:
        run_id = client.submit(agent, text, files=files, scope=scope, idempotency_key=idempotency_key, by=start.by)
        _see_through(client, run_id, start)


def _see_through(client: Client, run_id: str, start: Starting) -> None:
    """Waits for a new run, prints where it stands, and exits with a status that says the same."""
    if not start.wait:
        if start.as_json:
            print_json(run_views.run_as_json(client.get(run_id)))
        else:
            say(run_id)
        return
    if not start.as_json:
        note(f"started {run_id}")
    result = _wait(client, run_id, start.timeout)
    if start.as_json:
        print_json(run_views.run_as_json(result))
    else:
        _print_outcome(result)
    raise typer.Exit(_exit_for(result))


@commands.command()
def runs(
    where: Within,
    status: Annotated[RunStatus | None, typer.Option(case_sensitive=False, help="Only runs in this state.")] = None,
    agent: Annotated[str | None, options.named("Only this agent's runs.")] = None,
    user: Annotated[str | None, options.named("Only this user's runs.")] = None,
    after: options.After = None,
    limit: options.Limit = 100,
    as_json: options.Json = False,
) -> None:
    """List runs, newest first."""
    with where.connect() as client:
        found = client.runs(status=status, agent=agent, user=user, after=after, limit=limit + 1)
    page = found[:limit]
    drawn = run_views.run_table(page) if page else "No runs."
    present([run_views.run_as_json(each) for each in page], drawn, as_json=as_json)
    for tenant, hold in {} if as_json else {run.scope.tenant: run.hold for run in page if run.hold}.items():
        note(f"held in {tenant!r}: {hold}")
    if len(found) > limit:
        note(f"there are more than these {limit}; raise --limit, or go on with --after {found[limit - 1].run_id}")


@commands.command()
def show(
    run_id: options.RunId,
    where: Within,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")] = False,
    as_json: options.Json = False,
) -> None:
    """Draw a run's timeline."""
    with where.connect() as client:
        trails = examine(client, run_id)
    result, records = RunResult.of(*(trail.run for trail in trails)), trails[0].records
    problems = [problem for trail in trails for problem in trail.problems()]
    if as_json:
        shown = ("seq", "kind", "at", "facts", "payload")
        steps = [{name: value for name, value in structs.asdict(each).items() if name in shown} for each in records]
        print_json(run_views.run_as_json(result) | {"timeline": steps})
    else:
        console.print(run_views.run_summary(result))
        console.print()
        console.print(run_views.timeline(records, result.kind, full=full, damaged=trails[0].damaged))
        if result.interrupt is not None:
            console.print()
            run_views.print_requests(result.interrupt.pendings)
    for problem in problems:
        complain(problem)
    if problems:
        raise typer.Exit(Exit.FAILED)


@commands.command()
def cancel(
    run_id: options.RunId,
    where: Within,
    acting: options.Acting,
    reason: Annotated[str, typer.Option(help="Kept in the journal.")] = "",
) -> None:
    """Cancel a run and close its open requests."""
    with where.connect() as client:
        result = client.cancel(run_id, by=acting.by, reason=reason, timeout=acting.timeout)
    if acting.as_json:
        print_json(run_views.run_as_json(result))
    if result.status in LIVE:
        note(f"queued: no worker has cancelled {result.run_id} yet; the next one will")
        raise typer.Exit(Exit.UNFINISHED)
    if result.status is not RunStatus.CANCELLED:
        complain(f"{result.run_id} had already ended as {result.status}")
        raise typer.Exit(Exit.FAILED)
    if not acting.as_json:
        say(f"cancelled {result.run_id}")


def _read_input() -> str:
    try:
        return options.piped_text()
    except UnicodeDecodeError as error:
        raise typer.BadParameter(f"standard input is not UTF-8 text ({error.reason})", param_hint="INPUT") from None


def _read_file(opened: typer.FileBinaryRead) -> File:
    data, name = opened.read(MAX_FILE_BYTES + 1), os.path.basename(str(getattr(opened, "name", "")))
    if len(data) > MAX_FILE_BYTES:
        raise typer.BadParameter(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes", param_hint="--file")
    return File(data, media_type_of(data, name), name)


def _wait(client: Client, run_id: str, timeout: float | None) -> RunResult:
    if timeout is None or timeout > _HINT_AFTER:
        with suppress(TimeoutError):
            return client.wait(run_id, timeout=_HINT_AFTER)
        if (waiting := client.get(run_id)).hold:
            note(f"held: {waiting.hold}. Ctrl-C leaves the run waiting")
        elif waiting.status is RunStatus.QUEUED:
            note("still queued; is `interlock worker` or `interlock dev` running? Ctrl-C leaves the run queued")
        timeout = timeout and timeout - _HINT_AFTER
    with suppress(TimeoutError):
        return client.wait(run_id, timeout=timeout)
    return client.get(run_id)


def _print_outcome(result: RunResult) -> None:
    if result.interrupt is not None:
        run_views.print_requests(result.interrupt.pendings)
    elif result.status is RunStatus.COMPLETED:
        console.print(inert(answer_of(result), prose=True), soft_wrap=True)
    elif result.status in LIVE:
        why = f" ({result.hold})" if result.hold else ""
        note(f"still {result.outcome}{why}; follow it with `interlock show {result.run_id}`")
    else:
        note(f"{result.status}: {result.error.message if result.error else result.stop_reason}")


def _exit_for(result: RunResult) -> Exit:
    if result.interrupted:
        return Exit.NEEDS_PERSON
    if result.status in LIVE:
        return Exit.UNFINISHED
    return Exit.OK if result.status is RunStatus.COMPLETED else Exit.FAILED


class _TypedMessage(Message, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would otherwise leave a message empty."""


@commands.command()
def history(
    run_id: options.RunId,
    where: Within,
    checkpoint: Annotated[
        int | None, typer.Argument(metavar="[CHECKPOINT]", help="Print its messages as JSON, for `fork --edit`.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the checkpoints from which a run can be forked."""
    with where.connect() as client:
        found = client.history(run_id)
    if checkpoint is not None:
        print_json(_chosen(found, checkpoint).messages)
    elif as_json:
        print_json([{"id": each.id, "after": each.after, "at": each.at, "messages": each.messages} for each in found])
    else:
        console.print(table("CHECKPOINT AFTER AT LAST_MESSAGE", map(_row, found)) if found else "No checkpoints.")


@commands.command()
def fork(
    run_id: options.RunId,
    where: Within,
    start: Starting,
    checkpoint: Annotated[
        int | None,
        typer.Argument(metavar="[CHECKPOINT]", help="From `interlock history`. Default: the first, after the input."),
    ] = None,
    edit: Annotated[
        typer.FileText | None,
        typer.Option(metavar="FILE", encoding="utf-8-sig", help="The new messages as JSON; - reads standard input."),
    ] = None,
    message: Annotated[
        str | None,
        typer.Option("--message", "-m", help="Replace the last user message's text, and drop what follows it."),
    ] = None,
) -> None:
    """Start a new run from a checkpoint. The original stays as it was."""
    if edit is not None and message is not None:
        raise typer.BadParameter("give either --edit or --message", param_hint="--message")
    messages = None if edit is None else _read_messages(edit)
    with where.connect() as client:
        chosen = _chosen(client.history(run_id), checkpoint)
        if message is not None:
            last = max((n for n, each in enumerate(chosen.messages) if each.role == "user"), default=0)
            messages = [*chosen.messages[:last], Message("user", message, files=chosen.messages[last].files)]
        try:
            forked = client.fork(run_id, chosen, edit=messages, by=start.by)
        except (ValueError, TypeError) as error:
            raise StateError(f"cannot fork with these messages: {error}") from None
        _see_through(client, forked, start)


def _chosen(known: list[Checkpoint], wanted: int | None) -> Checkpoint:
    for checkpoint in known:
        if wanted in (None, checkpoint.id):
            return checkpoint
    choices = ", ".join(str(each.id) for each in known)
    raise StateError(
        f"there is no checkpoint {wanted}; the run has {choices}" if known else "the run has no checkpoint"
    )


def _read_messages(file: typer.FileText) -> list[Message]:
    try:
        typed = msgspec.convert(read_exactly(file.read()), list[_TypedMessage])
        return [Message(**structs.asdict(each)) for each in typed]
    except ValueError as error:
        problem = f"give a JSON list of messages, as `interlock history RUN CHECKPOINT` prints ({error})"
        raise typer.BadParameter(problem, param_hint="--edit") from None


def _row(checkpoint: Checkpoint) -> tuple[str, ...]:
    last = checkpoint.last_message
    said = [last.content, *(f"wants {call.name}({literal(call.arguments)})" for call in last.tool_calls)]
    return str(checkpoint.id), checkpoint.after, short_time(checkpoint.at), abridged(" ".join(said).strip(), 160)
