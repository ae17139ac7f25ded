"""The approval actor: the only place where requests are decided, whichever channel or timer speaks."""

from contextlib import suppress
from typing import Any

from msgspec import structs

from interlock.actors.gates import examination, standing, voters
from interlock.actors.gates.concealing import conceal, hidden_in, reveal
from interlock.actors.runtime import fitness
from interlock.actors.runtime.hooks import log_failure
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import decisions, requests
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.decisions import Edit, Reading
from interlock.actors.transitions.ending import cancellation, end
from interlock.agents.tools.answers import read_answer
from interlock.agents.values.secrets import find_secrets, replaced
from interlock.schemas.accounts import ProviderUnavailableError
from interlock.schemas.authority import is_fresh, objection
from interlock.schemas.decisions import Ballot, Receipt
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.ids import new_token
from interlock.schemas.public_url import where_to_decide
from interlock.schemas.requests import Request, RequestKind
from interlock.schemas.run import REPLAY_SECRET
from interlock.schemas.steps import STREAM_REPLY
from interlock.schemas.text import MASK
from interlock.schemas.vault import MissingKeyError


async def decide(job: Job) -> None:
    ballot = job.step.ballot
    assert ballot is not None
    request = job.run.request(ballot.request)
    try:
        voter = await voters.recognise(job, ballot.voter)
        counts = request is not None and ballot.verdict != "reject"
        earlier = await voters.earlier_voters(job, request) if request and counts else {}
    except Exception as error:
        is_away = isinstance(error, ProviderUnavailableError)
        cause = "the identity provider is not answering" if is_away else "the people lookup failed"
        log_failure(f"{cause}, so the decision of {ballot.voter.name!r} is refused", error)
        unread = structs.replace(ballot, note="", grant=None)
        await job.commit(lambda change: decisions.unrecognised(change, unread, cause))
        return
    # An entry's id is the time at which Redis stored it.
    cast_at = job.step.at or int(job.delivery.entry.id.partition("-")[0])
    people = Reading(claimed=ballot.voter, earlier_voters=earlier)
    if await apply_ballot(job, structs.replace(ballot, voter=voter), people, cast_at=cast_at) is None:
        await _answer_late(job, structs.replace(ballot, voter=voter))


async def apply_ballot(job: Job, ballot: Ballot, people: Reading, *, cast_at: int, last: bool = True) -> Receipt | None:
    """None if the request is not open. `people` is what is known of its voters."""
    request = job.run.request(ballot.request)
    if request is None:
        return None
    secrets: list[Any] = []
    within = request.terms.fresh_sign_in
    # No code runs on the word of someone who may not decide. An escalation may admit them by the time of the commit.
    if objection(ballot.voter, structs.replace(request, escalated=True), job.run.scope, override=ballot.override):
        reading = Reading("the decision was not read")
    elif within and ballot.verdict != "reject" and not is_fresh(ballot.voter, within, cast_at / 1000):
        reading = Reading(forbidden=where_to_decide(request.id, within))
    elif missing := job.secrets.missing_key():
        await fitness.leave_to_holder_of_key(job, missing.name)
        reading = Reading(stranded=True) if ballot.verdict == "reject" else Reading(str(missing))
    else:
        ballot, reading = await _read(job, request, ballot, secrets)
    if ballot.grant is not None and job.scrub(ballot.grant.when) != ballot.grant.when:
        ballot = structs.replace(ballot, grant=None)
        reading = Reading("a grant's condition cannot hold a secret, which conditions see only masked")
    reading = reading._replace(claimed=people.claimed, earlier_voters=people.earlier_voters)
    ballot = structs.replace(ballot, note=job.scrub(ballot.note, *secrets))
    kept = {new_token(): job.services.vault.seal(secrets)} if secrets else {}
    if reading.sealed is not None:
        kept[REPLAY_SECRET + request.id] = reading.sealed

    def transition(change: Change) -> Receipt | None:
        still_open = change.run.request(ballot.request)
        if still_open is None:
            return None
        receipt = decisions.decide(change, still_open, ballot, reading, cast_at)
        if receipt.taken:
            change.keep_secrets(kept)
        return receipt

    return await job.commit(transition, last=last)


async def _answer_late(job: Job, ballot: Ballot) -> None:
    history = await job.services.runs.request_history(ballot.request)
    if history is not None and history.settlement is None:
        await job.committer.reload()  # it opened after this job's head was read
        await decide(job)
        return
    unread, settlement = structs.replace(ballot, note="", grant=None), history.settlement if history else None
    await job.commit(lambda change: decisions.too_late(change, unread, settlement))


async def _read(job: Job, request: Request, ballot: Ballot, secrets: list[Any]) -> tuple[Ballot, Reading]:
    vault = job.services.vault
    try:
        value = vault.open(ballot.sealed) if ballot.sealed else ballot.value
        if request.question is not None:
            verdict, value = read_answer(request.question, ballot.verdict, value, ballot.note, request.terms.quorum)
            ballot = structs.replace(ballot, verdict=verdict)
            if request.takes_credential and verdict == "answer":
                found = find_secrets(request.question.schema or {}, value)
                secrets += found.values()
                return ballot, Reading(answer=replaced(value, dict.fromkeys(found, MASK)), sealed=vault.seal(value))
    except MissingKeyError as missing:
        await fitness.leave_to_holder_of_key(job, missing.name)
        return ballot, Reading(str(missing))
    except (ConfigurationError, ValueError) as error:
        return ballot, Reading(job.scrub(str(error)))
    if ballot.verdict == "answer":
        return ballot, Reading(answer=job.scrub(value))
    if ballot.verdict == "reject" or value is None:
        return ballot, Reading(job.scrub(standing.problem_with(job, ballot.grant, request)) if ballot.grant else None)
    if request.kind is not RequestKind.APPROVAL or not request.terms.allow_edit or request.call is None:
        return ballot, Reading("this request does not allow editing the arguments")
    if job.lacks_settings:
        return ballot, Reading(f"the edit cannot be checked now: {job.lacks_settings}")
    return ballot, Reading(edit=await _read_edit(job, request.call, value, secrets))


async def _read_edit(job: Job, index: int, arguments: Any, secrets: list[Any]) -> Edit:
    call = job.run.calls[index]
    salt, original = reveal(job, call)
    tool = job.agent.tools.get(call.tool)
    if tool is not None and tool.has_secrets:
        # The editor saw masks. Where they left one in place, they mean the secret behind it.
        with suppress(ValueError):  # a deploy may have changed the schema
            original = tool.signature.bind(original, examination.earlier_defaults(job, call, tool)).arguments
        behind = find_secrets(tool.parameters, original)
        left = [path for path, value in find_secrets(tool.parameters, arguments).items() if value == MASK]
        arguments = replaced(arguments, {path: behind[path] for path in left if path in behind})
    hidden = hidden_in(job.agent, call.tool, arguments)
    masked, sealed = conceal(job, arguments, hidden, salt=salt)
    secrets += hidden.secrets.values()
    edited = structs.replace(call, arguments=masked, sealed=sealed, defaults=())  # some may derive from what changed
    return Edit(masked, sealed, (await examination.examine(job, edited)).ruling)


async def expire(job: Job) -> None:
    await job.commit(lambda change: decisions.deadline_passed(change, job.step))


async def remind(job: Job) -> None:
    await job.commit(lambda change: requests.remind(change, job.step.request or "", job.step.n))


async def escalate(job: Job) -> None:
    await job.commit(lambda change: requests.escalate(change, job.step.request or ""))


async def cancel(job: Job) -> None:
    await job.commit(lambda change: end(change, cancellation(job.step.by, job.scrub(job.step.note))))


async def post_receipt(job: Job) -> None:
    """The decision stream is in another slot than the run, so its receipts cannot be part of the commit."""
    step = job.step
    assert step.reply is not None and step.receipt is not None
    await job.services.decision_stream.post_receipt(step.reply.removeprefix(STREAM_REPLY), step.receipt)
