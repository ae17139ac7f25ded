"""A run's head beside its journal. The chain covers only the journal, so what the head says is checked against it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import structs

from interlock.schemas.asks import policy_of
from interlock.schemas.codec import canonical
from interlock.schemas.damage import MISSHAPEN, DamagedError, reading
from interlock.schemas.journal import DROPPED_MESSAGE, Kind, Record
from interlock.schemas.request_history import RequestHistory
from interlock.schemas.requests import Request, Settled
from interlock.schemas.run import Run, RunStatus

# What it is called, what the head has, and what the journal has.
_Claim = tuple[str, object, object]


class Trail(NamedTuple):
    """`records` go up to the head. `damaged` are the numbers of those that could not be decoded."""

    run: Run
    records: list[Record]
    damaged: list[int]

    @property
    def unrecorded(self) -> bool:
        """It was submitted or retried, which a client does, and no worker has written that down yet."""
        run = self.run
        return not run.ended and run.seq == (run.retry.after if run.retry else 0)

    def problems(self) -> list[str]:
        """What cannot be read, or else where head and journal disagree. The chain is for `verify_audit` to check."""
        run = self.run
        if self.damaged:
            return [str(DamagedError.of(run.id, seq)) for seq in self.damaged]
        if len(self.records) != run.seq:
            return [f"the journal of {run.id} does not have the {run.seq} records that its head names"]
        try:
            requests = self._open_requests()
            found = _differences(run.id, self._claims(requests))
        except DamagedError as error:
            return [str(error)]
        except MISSHAPEN:
            return [f"a record of {run.id} is damaged, so its head cannot be compared with its journal"]
        for request in run.requests:
            if request.id in requests:
                found += _differences(request.id, _claims_of(request, requests[request.id]))
        return found

    def _open_requests(self) -> dict[str, Request]:
        histories: list[RequestHistory] = []
        for record in self.records:
            with reading(self.run.id, record.seq):
                for history in histories:
                    history.add(record)
                histories = [history for history in histories if history.settlement is None]
                if record.kind is Kind.REQUEST_OPENED:
                    histories.append(RequestHistory(record))
        return {history.request.id: history.request for history in histories}

    def _last(self, *kinds: Kind) -> Record | None:
        return next((record for record in reversed(self.records) if record.kind in kinds), None)

    def _claims(self, requests: dict[str, Request]) -> Iterator[_Claim]:
        run = self.run
        yield "open requests", sorted(request.id for request in run.requests), sorted(requests)
        yield "removed text", [], [each.seq for each in self.records[run.bare_until :] if each.text_removed]
        if self.records:
            started = self.records[0].facts
            yield "agent", run.agent, started.get("agent")
            yield "tenant", run.scope.tenant, started.get("tenant")
            yield "requester", run.scope.user, started.get("user")
            yield "session", run.scope.session, started.get("session")
            yield "parent", run.ancestors[-1].id if run.ancestors else None, started.get("parent")
        if run.caller and (called := {each.facts["tool"] for each in self.records if "tool" in each.facts}):
            yield "tool", [run.caller.tool], sorted(called)
        if self.unrecorded:
            return
        ending = self._last(Kind.RUN_ENDED, Kind.RUN_RETRIED)
        yield from self._of_ended(ending) if ending and ending.kind is Kind.RUN_ENDED else self._of_live(requests)

    def _of_live(self, requests: dict[str, Request]) -> Iterator[_Claim]:
        run, last = self.run, self._last(Kind.RUN_HELD, Kind.RUN_RELEASED, Kind.RUN_ENDED)
        hold = last.facts if last and last.kind is Kind.RUN_HELD else None
        status = RunStatus.INTERRUPTED if requests else RunStatus.QUEUED if hold else RunStatus.RUNNING
        yield "status", run.status, status
        yield "hold", run.hold, hold
        yield "error", run.error, None
        if run.awaits_caller and run.resumed and not run.usage.tool_calls:  # which is shown as approved
            yield "status", Settled.APPROVED, self._last_outcome()

    def _of_ended(self, ending: Record) -> Iterator[_Claim]:
        run, error = self.run, None
        if "code" in ending.facts:
            error = {"code": ending.facts["code"], "message": (ending.payload or {}).get("message", DROPPED_MESSAGE)}
        yield "status", run.status, ending.facts["status"]
        yield "hold", run.hold, None
        yield "error", run.error, error
        if ending.facts["status"] != RunStatus.COMPLETED:
            return
        source = self._last(Kind.MODEL_REPLY, Kind.CALL_FINISHED)
        answer = source.payload["text"] if source and source.payload else None
        if source and source.text_removed and policy_of(run.agent) is not None and run.output is not None:
            answer = self._last_outcome()  # which retention leaves to an ask
        yield "answer", run.output, answer
        if run.caller and source:
            yield "status", run.stop_reason != "completed", source.facts["status"] == "error"

    def _last_outcome(self) -> Any:
        settled = self._last(Kind.REQUEST_SETTLED)
        return settled and settled.facts["outcome"]


def _claims_of(request: Request, recorded: Request) -> Iterator[_Claim]:
    # The journal keeps less of a vote than the head does, and nothing of the worker's own counters.
    yield "votes", sorted(vote.by for vote in request.votes), sorted(vote.by for vote in recorded.votes)
    for name, value in structs.asdict(request).items():
        if name not in ("votes", "reminders", "consult"):
            yield name, value, getattr(recorded, name)


def _differences(subject: str, claims: Iterator[_Claim]) -> list[str]:
    # As JSON, since 1 and True are equal.
    names = dict.fromkeys(name for name, stated, recorded in claims if canonical(stated) != canonical(recorded))
    return [f"the run's head and its journal disagree on the {', '.join(names)} of {subject}"] if names else []
