"""What has been decided ahead of a call: the rules, and grants."""

from typing import Any

from interlock.actors.gates.voters import all_still_approvers
from interlock.actors.runtime.job import Job
from interlock.actors.runtime.rule_book import Rules
from interlock.actors.transitions.granting import subject_of
from interlock.agents.rules.conditions import UNKNOWN_EFFECT, Subject, condition
from interlock.agents.rules.ruleset import Verdict, verdict_on
from interlock.agents.tools.tool import Tool
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Grant
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.grants import ActiveGrant
from interlock.schemas.messages import tools_answered_in
from interlock.schemas.requests import Request
from interlock.schemas.terms import Terms

_NO_RULE = Verdict()


def verdict(job: Job, rules: Rules, tool: Tool, arguments: dict[str, Any]) -> Verdict:
    if not rules.sets:
        return _NO_RULE
    return verdict_on(_subject(job, tool.name, arguments), rules.sets, tool.also_denied_as)


async def recall_format_1(job: Job) -> None:
    """The head of a call that has waited since then does not say what its model had read."""
    services, run = job.services, job.run
    job.read = tools_answered_in([*await services.sessions.history(run), *await services.transcripts.messages(run)])


async def covering_grant(job: Job, tool: Tool, arguments: dict[str, Any], terms: Terms) -> ActiveGrant | None:
    """Of those that would be given again today, the one that expires first."""
    subject, longest = subject_of(job.run, tool.name, tool.version), terms.max_grant or 0
    shards = await job.services.connection.directory.partitions(job.run.scope.tenant)
    grants = [grant for partition in shards async for grant in job.services.grants.list(partition, subject=subject)]
    for grant in sorted(grants, key=lambda grant: grant.expires_at):
        if (
            job.now / 1000 < grant.given_at + longest
            and terms.are_met_by(grant.authority)
            and grant.arguments_digest in (None, fingerprint(arguments))
            and not any(_misfit(job, when, tool.name, arguments) for when in grant.conditions)
            and await all_still_approvers(job, grant.by, terms)
        ):
            return grant
    return None


def problem_with(job: Job, grant: Grant, request: Request) -> str | None:
    """A condition that does not fit the very call that it comes with is most likely mistyped."""
    misfit = grant.when is not None and _misfit(job, grant.when, request.tool or "", request.arguments or {})
    return f"the grant's condition is refused: {misfit}" if misfit else None


def _misfit(job: Job, when: str, tool: str, arguments: dict[str, Any]) -> str | None:
    try:
        return (
            None if condition(when).holds(_subject(job, tool, arguments).activation()) else "this call does not fit it"
        )
    except (ValueError, ConfigurationError) as error:
        return str(error)


def _subject(job: Job, name: str, arguments: dict[str, Any]) -> Subject:
    tool = job.agent.tools.get(name)
    effect = tool.effect.value if tool and tool.effect else UNKNOWN_EFFECT
    return Subject.of(job.run, name, arguments, effect, job.now, sorted({*job.run.called, *job.read}))
