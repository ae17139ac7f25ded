"""`tenants list`, `show`, `usage`, `set`, `reset`, `pause`, `unpause` and `erase`."""

import re
from typing import Annotated, Any

import typer
from msgspec import structs

from interlock.channels.terminal import fields
from interlock.channels.view.text import one_line
from interlock.cli import options
from interlock.cli.connection import Where
from interlock.cli.output.printing import long_table, present, print_json, say
from interlock.cli.output.status import note
from interlock.cli.output.usage_views import print_csv, report_table
from interlock.schemas.holds import BUDGET
from interlock.schemas.periods import start_of
from interlock.schemas.scope import check_outside_tool_name
from interlock.schemas.tenants import EVERY_TENANT, Tenant, TenantUsage

commands = options.Commands(name="tenants", help="See tenants' usage, limit, pause or erase them.")

USAGE_HEADINGS = "TENANT WEIGHT ACTIVE QUEUED PENDING RUNS TOKENS COST PAUSED"
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}|[0-9]{1,3}([,_][0-9]{3}){1,5}")
_AMOUNT = re.compile(rf"(({_WHOLE_NUMBER.pattern})(\.[0-9]+)?)|\.[0-9]+")


def _limit(help: str) -> Any:
    return typer.Option(metavar="N|none", help=help)


def _when(help: str) -> Any:
    return typer.Option(metavar="WHEN", help=help)


Name = Annotated[str, typer.Argument(metavar="TENANT", callback=options.name, help="A tenant, or '*' for every one.")]
Tool = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=options.checked_by(check_outside_tool_name), help="Only calls of this tool."),
]


@commands.command("list")
def list_tenants(where: Where, as_json: options.Json = False) -> None:
    """List every tenant with its usage."""
    with where.connect() as client:
        usages = client.tenants.all()
    if as_json:
        print_json([usage_as_json(usage) for usage in usages])
    else:
        print(long_table(USAGE_HEADINGS, map(usage_row, usages)) if usages else "There are no tenants yet.")


@commands.command()
def show(tenant: Name, where: Where, as_json: options.Json = False) -> None:
    """Show a tenant's usage and the settings in force."""
    with where.connect() as client:
        _print(client.tenants.usage(tenant), as_json)


@commands.command("usage")
def report_usage(
    where: Where,
    tenant: Annotated[
        str | None, typer.Argument(metavar="[TENANT]", callback=options.name, help="Default: every tenant.")
    ] = None,
    since: Annotated[
        str | None, _when("The first UTC day or month. With neither, the report is of this month.")
    ] = None,
    until: Annotated[str | None, _when("The last UTC day or month, which is included.")] = None,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Report calls, tokens and cost by day, agent and model. WHEN is like 2027-01-31, 2027-01, today or last-month."""
    if as_json and as_csv:
        raise typer.BadParameter("give either --json or --csv")
    with where.connect() as client, options.usage_errors():
        report = client.tenants.usage(tenant, since=start_of(since, until), until=until)
    if as_json:
        print_json(report)
    elif as_csv:
        print_csv(report)
    else:
        print(report_table(report))
    if report.unpriced_calls:
        note(f"warning: {report.unpriced_calls:,} calls have no known price, and are missing from the cost")


@commands.command("set")
def set_tenant(
    tenant: Name,
    where: Where,
    weight: Annotated[float | None, typer.Option(help="Its share of busy workers.")] = None,
    max_active: Annotated[str | None, _limit("Runs being worked on at once.")] = None,
    max_queued: Annotated[str | None, _limit("Runs waiting for a worker; more are refused.")] = None,
    runs_per_minute: Annotated[str | None, _limit("Runs started in a minute.")] = None,
    tokens_per_day: Annotated[str | None, _limit("Model tokens in a UTC day.")] = None,
    cost_per_month: Annotated[str | None, _limit("Cost of models and tools in a UTC month.")] = None,
    shards: Annotated[int | None, typer.Option(help="Partitions of a cluster to spread over. It never falls.")] = None,
    as_json: options.Json = False,
) -> None:
    """Change some of a tenant's settings, at once on every worker. `none` lifts a limit."""
    limits = {
        "max_active": max_active,
        "max_queued": max_queued,
        "runs_per_minute": runs_per_minute,
        "tokens_per_day": tokens_per_day,
        BUDGET: cost_per_month,
    }
    changes: dict[str, Any] = {name: _parse_limit(name, typed) for name, typed in limits.items() if typed is not None}
    changes |= {name: value for name, value in (("weight", weight), ("shards", shards)) if value is not None}
    if not changes:
        raise typer.BadParameter("give a setting to change, such as --weight 2 or --max-active none")
    with options.usage_errors():
        Tenant(**changes)
    with where.connect() as client, options.usage_errors():
        client.tenants.set(tenant, **changes)
        _print(client.tenants.usage(tenant), as_json)


@commands.command()
def reset(tenant: Name, where: Where, as_json: options.Json = False) -> None:
    """Drop what `set` stored, so that the app's own settings hold again. Pauses stay."""
    with where.connect() as client:
        client.tenants.reset(tenant)
        _print(client.tenants.usage(tenant), as_json)


@commands.command()
def pause(tenant: Name, where: Where, tool: Tool = None) -> None:
    """Start nothing more of a tenant's, or no more calls of one tool. Work waits, and nothing is lost."""
    with where.connect() as client:
        client.tenants.pause(tenant, tool=tool)
        say(f"Paused {describe_pause(tenant, tool)}.")
        # In an incident, a mistyped name must not pass for a pause that has taken hold.
        if tool is not None and tool not in client.tenants.known_tools():
            note(f"warning: no published agent has a tool named {tool!r}; check its spelling")
            note("Those of MCP servers and of a gateway's callers are not published, and are paused all the same.")
        if tenant != EVERY_TENANT:
            usage = client.tenants.usage(tenant)
            if not (usage.runs or usage.queued or usage.active):
                note(f"warning: tenant {tenant!r} has had no runs; check the name with `interlock tenants list`")


@commands.command()
def unpause(tenant: Name, where: Where, tool: Tool = None) -> None:
    """Lift the pause that was made with the same arguments."""
    with where.connect() as client:
        before = client.tenants.pauses()
        if (tenant, tool) in before:
            client.tenants.unpause(tenant, tool=tool)
            say(f"Unpaused {describe_pause(tenant, tool)}.")
        else:
            say(f"There was no pause of {describe_pause(tenant, tool)}.")
    for other in before:
        if other != (tenant, tool) and (tenant == EVERY_TENANT or other.tenant in (tenant, EVERY_TENANT)):
            note(f"still paused: {describe_pause(*other)}")


@commands.command()
def erase(
    tenant: Annotated[str, typer.Argument(metavar="TENANT", callback=options.name)],
    where: Where,
    user: Annotated[str | None, options.named("Only this user's data.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm. This cannot be undone.")] = False,
    as_json: options.Json = False,
) -> None:
    """Delete a tenant's runs, audit trail, sessions and tokens, or one user's. Live runs are cancelled first."""
    if tenant == EVERY_TENANT:
        raise typer.BadParameter("erase one tenant at a time", param_hint="TENANT")
    whose = f"tenant {tenant!r}" if user is None else f"user {user!r} of tenant {tenant!r}"
    if not yes:
        raise typer.BadParameter(f"this deletes the data of {whose} for good; add --yes to go ahead")
    with where.connect() as client:
        erased = client.tenants.erase(tenant, user=user)
    counts = f"Runs: {erased.runs:,}, sessions: {erased.sessions:,}, tokens: {erased.tokens:,}."
    present(erased, f"Erased {whose}. {counts}", as_json=as_json)
    if not any(structs.astuple(erased)):
        note(f"warning: {whose} had no runs, sessions or tokens; check the name")


def describe_pause(tenant: str, tool: str | None) -> str:
    whose = "every tenant" if tenant == EVERY_TENANT else f"tenant {tenant!r}"
    return whose if tool is None else f"tool {tool} for {whose}"


def usage_as_json(usage: TenantUsage) -> dict[str, Any]:
    return structs.asdict(usage) | {"settings": structs.asdict(usage.settings)}


def usage_row(usage: TenantUsage) -> tuple[object, ...]:
    counts = usage.active, usage.queued, usage.pending, usage.runs, usage.total_tokens
    return usage.tenant, f"{usage.settings.weight:g}", *counts, f"{usage.cost:.2f}", _paused(usage)


def _paused(usage: TenantUsage) -> str:
    return "everything" if usage.paused else ", ".join(f"tool {tool}" for tool in usage.paused_tools)


def _print(usage: TenantUsage, as_json: bool) -> None:
    rows = {
        "tenant": usage.tenant,
        "paused": _paused(usage) or "no",
        **{
            name.replace("_", "-"): "none" if value is None else f"{value:,.15g}"
            for name, value in structs.asdict(usage.settings).items()
        },
        "now": f"{usage.active:,} active, {usage.queued:,} queued, {usage.pending:,} waiting for a person",
        "today": f"{usage.tokens_today:,} tokens",
        "this month": f"cost {usage.cost_this_month:.4f}",
        **({"held": f"{usage.held:,} runs: {usage.hold}"} if usage.hold else {}),
        "in all": f"{usage.runs:,} runs, {usage.llm_calls:,} model calls, {usage.tool_calls:,} tool calls, "
        f"{usage.total_tokens:,} tokens, cost {usage.cost:.4f}",
    }
    present(usage_as_json(usage), fields((label, one_line(value)) for label, value in rows.items()), as_json=as_json)


def _parse_limit(name: str, typed: str) -> float | None:
    typed = typed.strip().lower()
    if typed == "none":
        return None
    form, what = (_AMOUNT, "an amount such as 49.50") if name == BUDGET else (_WHOLE_NUMBER, "a whole number")
    if not form.fullmatch(typed):
        hint = "--" + name.replace("_", "-")
        raise typer.BadParameter(f"give {what}, or none for no limit, not {typed!r}", param_hint=hint)
    return (float if name == BUDGET else int)(typed.replace(",", ""))
