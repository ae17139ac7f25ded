"""Runs delivered steps on the worker's event loop, and sees that each entry ends up acknowledged or elsewhere."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from redis.exceptions import RedisError

from interlock.actors import guardrail, retry
from interlock.actors.approval import code_deciders, oversight
from interlock.actors.approval import stage as approval
from interlock.actors.background import notifier, retention
from interlock.actors.gates import discovery
from interlock.actors.model import stage as model
from interlock.actors.runtime import fitness, holding, settings
from interlock.actors.runtime.committer import Handled, JournalAstray, Overtaken, PutOff, SetAside
from interlock.actors.runtime.hooks import Halt, log_failure
from interlock.actors.runtime.job import Dispatch, Job
from interlock.actors.runtime.services import Services
from interlock.actors.tool import callers, sub_agents
from interlock.actors.tool import stage as tool
from interlock.actors.transitions.ending import abandon, failure, let_go
from interlock.agents.by_scope import running_deps
from interlock.agents.callbacks import describe_error, running_run, running_scrubber, running_tenant, traceback_of
from interlock.agents.tracing import UNTRACED, tracing
from interlock.broker.stores.lanes import Delivery
from interlock.models.tab import running_tab
from interlock.schemas import ids
from interlock.schemas.codec import UNREADABLE
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.errors import ColdStoreError, ConfigurationError, ErrorCode, InterlockError
from interlock.schemas.limits import MAX_DELIVERIES
from interlock.schemas.run import CallState, Op, Run
from interlock.schemas.steps import decode_step

log = logging.getLogger("interlock.worker")

HANDLERS: dict[Op, Callable[[Job], Awaitable[Handled]]] = {
    Op.CHECK_INPUT: guardrail.check_input,
    Op.CHECK_OUTPUT: guardrail.check_output,
    Op.FINISH: guardrail.complete_run,
    Op.RETRY: retry.go_on,
    Op.CALL_MODEL: model.call_model,
    Op.RUN_TOOLS: tool.run_tools,
    Op.DECIDE: approval.decide,
    Op.CONSULT: code_deciders.consult,
    Op.CHILD_HELD: holding.follow_child,
    Op.CHILD_ENDED: sub_agents.child_ended,
    Op.EXPIRE: approval.expire,
    Op.REMIND: approval.remind,
    Op.ESCALATE: approval.escalate,
    Op.REVIEW: oversight.review,
    Op.RECORD: oversight.record,
    Op.PROCEED: callers.proceed,
    Op.REPORT: callers.report,
    Op.LAPSE: callers.lapse,
    Op.CANCEL: approval.cancel,
    Op.NOTIFY: notifier.notify,
    Op.DROP_PAYLOADS: retention.drop_payloads,
    Op.DELETE: retention.delete,
    Op.POST_RECEIPT: approval.post_receipt,
}

# A step that another worker may be able to do, after a deploy or with the right key, comes back after this long.
_PUT_OFF_MS = 2000
_HAND_ON_MS = 100


def _may_pass(error: Exception) -> bool:
    """Whether the fault is this worker's or this moment's, and not the run's."""
    if isinstance(error, InterlockError) and error.code == ErrorCode.NEWER_FORMAT:
        return True
    return isinstance(error, ConfigurationError | ColdStoreError | RedisError | OSError | fitness.ForAnotherWorker)


def _has_running_call(run: Run) -> bool:
    return any(call.state is CallState.RUNNING for call in run.calls)


def _log_as(run_id: str | None, tenant: str | None, scrubber: Callable[[str], str] = str) -> None:
    running_scrubber.set(scrubber)
    running_run.set(run_id)
    running_tenant.set(tenant)


def _log_unawaited(_loop: asyncio.AbstractEventLoop, report: dict[str, Any]) -> None:
    """asyncio's own report quotes the exception, at a time when nobody knows whose secrets it may hold."""
    error = report.get("exception")
    details = f"\n{traceback_of(error, messages=False)}" if error else ""
    log.error("%s%s", report["message"].partition("(")[0], details)


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lanes = services.scheduler.lanes
        self._abandoning = False
        asyncio.get_running_loop().set_exception_handler(_log_unawaited)
        self._dispatch = Dispatch(self._begin, tool.start_early)

    def deliver(self, delivery: Delivery) -> None:
        self._services.spawn(self._see_through(delivery, None))

    async def drain(self, timeout: float) -> None:
        """Stops reading and lets the steps in hand finish. The rest are given back when their prefetcher closes."""
        by_lane = self._services.scheduler.prefetchers
        prefetchers = [each for lane, each in by_lane.items() if not lane.startswith("queue:")]
        for prefetcher in prefetchers:
            prefetcher.reading = False
        tasks, loop = self._services.tasks, asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while (tasks or any(each.held or each.pump for each in prefetchers)) and loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        self._abandoning = True
        if tasks:
            log.warning("%d steps did not finish within the drain timeout", len(tasks))
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)
        await self._services.disconnect()
        if spans := tracing():
            await spans.flush()

    def _begin(self, job: Job) -> None:
        self._services.spawn(self._see_through(job.delivery, job))

    async def _see_through(self, delivery: Delivery, job: Job | None) -> None:
        """Goes on with each next step that this one leaves to it, which saves a task."""
        while True:
            try:
                if job := job or await self._open(delivery):
                    await self._work(job)
            except BaseException as error:
                if self._abandoning and isinstance(error, asyncio.CancelledError):
                    raise  # still held, so that closing the prefetcher gives it back
                log.exception("entry %s of %s is left for another try", delivery.entry.id, delivery.entry.lane)
                if job and job.next:
                    self._begin(job.next)
                job = None
            if prefetcher := self._services.scheduler.prefetchers.get(delivery.entry.lane):
                prefetcher.release(delivery)
            if job is None or job.next is None:
                return
            delivery, job = job.next.delivery, job.next

    async def _open(self, delivery: Delivery) -> Job | None:
        runs = self._services.runs
        _log_as(None, delivery.entry.tenant)
        try:
            step = decode_step(delivery.body)
            _log_as(step.run, delivery.entry.tenant)
            head = await runs.open(step.run, delivery.stored) if delivery.stored else None
            if head is None and ids.parse_run_id(step.run):
                head = await runs.load(step.run, held=True)
        except DamagedObjectError as error:
            await self._lanes.bury(delivery, str(error))
        except InterlockError as error:
            await self._lanes.give_back(delivery, delay_ms=_put_off(delivery, error).ms)
        except UNREADABLE as error:
            log.error("entry %s of %s cannot be read and is a dead letter", delivery.entry.id, delivery.entry.lane)
            await self._lanes.bury(delivery, f"undecodable: {type(error).__name__}")
        else:
            if head is not None and head.run.id == step.run:
                return Job(self._services, delivery, step, head, self._dispatch)
            await self._lanes.ack(delivery)  # the run has been deleted
        return None

    async def _work(self, job: Job) -> None:
        found = job.run
        _log_as(job.run.id, job.run.scope.tenant, job.scrub)
        running_deps.set(self._services.deps)
        running_tab.set(job.committer.tab)
        handled: Handled = None
        try:
            if job.delivery.deliveries > MAX_DELIVERIES:
                handled = await _give_up(job)
            elif job.current or not job.step.main_line:
                with spans.within(job.run) if (spans := tracing()) else UNTRACED:
                    handled = await _handle(job)
            elif job.step.op is Op.RUN_TOOLS and (job.run.locks or job.run.still_running):
                await job.commit(let_go)
        except Overtaken:
            if job.run.ended and job.step.op is Op.RUN_TOOLS and job.begun is None and _has_running_call(found):
                # The run has ended just as this worker took over from one that died, and nobody else will let go.
                with suppress(Overtaken):
                    await job.commit(let_go)
        except JournalAstray:
            log.error("entry %s is a dead letter: its run's journal has lost or gained records", job.delivery.entry.id)
            handled = SetAside("the journal does not end where the run's head says")
        except fitness.ForAnotherWorker:
            handled = PutOff(_HAND_ON_MS)
        except Exception as error:
            if not _may_pass(error):
                raise
            handled = _put_off(job.delivery, error)
        finally:
            job.close()
            await job.committer.clear_tab(job)
        await job.committer.settle(handled)


async def _handle(job: Job) -> Handled:
    try:
        fitness.check_keys(job)
        if settings.are_needed(job) and not await settings.load(job):
            return await HANDLERS[Op.DECIDE](job) if job.step.op is Op.DECIDE else None
        if foreign := fitness.calls_of_other_code(job):
            await fitness.leave_to_other_code(job, foreign)
        if (job.setup.before or job.setup.after) and job.step.op is not Op.NOTIFY and not job.run.ended:
            await settings.load_breakpoint_terms(job)
        if job.run.agent in job.services.agents and job.agent.mcp_servers and discovery.looks_at_server_tool(job):
            await discovery.learn_tools(job)
        if await holding.is_set_aside(job):
            return SetAside()
        return await HANDLERS[job.step.op](job)
    except Halt as halt:
        await job.end(halt.ending)
    except Exception as error:
        if _may_pass(error) or isinstance(error, JournalAstray):
            raise
        log_failure(f"step {job.step.op} failed", error)
        if not job.step.main_line:
            return SetAside(f"raised {type(error).__name__}")
        code = ErrorCode.DAMAGED if isinstance(error, DamagedObjectError) else ErrorCode.INTERNAL
        await job.end(failure(code, job.scrub(describe_error(error))))
        await job.commit(let_go, fenced=False)
    return None


async def _give_up(job: Job) -> Handled:
    reason = f"its worker died {MAX_DELIVERIES} times in the step {job.step.op}"
    log.error("entry %s is a dead letter: %s", job.delivery.entry.id, reason)
    if job.run.ended or job.step.op is Op.NOTIFY:
        return SetAside(reason)
    if job.current or not job.step.main_line:
        await job.commit(lambda change: abandon(change, failure(ErrorCode.WORKER_CRASHED, reason)), dead=reason)
    return None


def _put_off(delivery: Delivery, why: Exception) -> PutOff:
    log.error("entry %s of %s is put off: %s", delivery.entry.id, delivery.entry.lane, why)
    return PutOff(_PUT_OFF_MS)
