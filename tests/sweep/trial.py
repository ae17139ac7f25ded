"""One run of one scenario with at most one fault, in a namespace of its own."""

import asyncio
import uuid
from collections import Counter
from contextlib import suppress

from interlock import Answer, App, Approve, AsyncClient, StateError
from interlock.schemas.commit import Commit
from tests.sweep import promises
from tests.sweep.mortal import LEASE, Fault, Mortal, return_connections

PATIENCE = 30


class Trial:
    """Also the world outside Redis: what tools did, what people said and what channels heard."""

    def __init__(self, url, redis, scenario, fault=None, at=None):
        self.url, self.redis, self.scenario, self.fault, self.at = url, redis, scenario, fault, at
        self.namespace = f"sweep-{uuid.uuid4().hex[:12]}"
        self.client = AsyncClient(url, namespace=self.namespace)
        self.serving = asyncio.Event()
        self.writes = []
        self.struck = False
        self.frozen = None
        self.problems = []

        self.effects = []
        self.approvals = []  # (run, tool, arguments, by)
        self.repeats = Counter()  # by run: how often a person said to run a call in doubt again
        self.receipts = []  # (request, receipt)
        self.notices = []
        self.archives = []
        self.inside = []  # the workers that are in the exclusive tool
        self.flags = set()

        self._counts = Counter()
        self._workers = []
        self._seen = set()
        self._late_entries = set()
        self._overtaken, self._late_write_done = asyncio.Event(), asyncio.Event()

    def __str__(self):
        return f"{self.fault} {tuple(self.at)}" if self.fault else "no fault"

    async def run(self):
        try:
            async with asyncio.timeout(PATIENCE):
                self.deploy(self.scenario.agents)
                await self.serving.wait()
                await self.scenario.story(self)
                await self._thaw()
                await promises.comes_to_rest(self)
                await promises.check(self)
        except TimeoutError:
            self.problems.append(f"stranded, with {await promises.leftovers(self)}")
        except Exception as error:
            self.problems.append(f"{type(error).__name__}: {error}")
        finally:
            runner = self.client.connection.runner
            await asyncio.gather(*(worker.bury() for worker in self._workers), self.client.close())
            await return_connections(runner)
            if keys := await self.redis.keys(f"{self.namespace}:*"):
                await self.redis.delete(*keys)
            self._workers, self.inside, self._app, self.client, self.frozen = [], [], None, None, None
        return self

    # What happens to the workers.

    def deploy(self, agents):
        for worker in self._workers:
            worker.die()
        self._app = App(agents, redis_url=self.url, namespace=self.namespace, **self.scenario.options)
        self._start_worker()

    def fault_at(self, writes):
        fault = None
        for write in writes:
            self._counts[write] += 1
            self.writes.append(write._replace(number=self._counts[write]))
            if self.writes[-1] == self.at:
                fault, self.struck = self.fault, True
        return fault

    def kill(self, worker):
        worker.die()
        self._start_worker()

    def freeze(self, worker):
        self.frozen = worker if self.fault is Fault.FREEZE_AFTER else None
        worker.awake.clear()
        self._start_worker()

    async def send_late(self, worker, commits, send):
        """Holds a batch of commits back until another worker owns one of their steps and is about to commit it."""
        self._late_entries = {_entry(commit) for commit in commits}
        self.freeze(worker)
        try:
            with suppress(TimeoutError):  # the new owner may find nothing to commit
                await asyncio.wait_for(self._overtaken.wait(), 4 * LEASE)
            taken = {entry for other in self._workers if other is not worker for entry in other.ops}
            replies = await send()
        finally:
            worker.awake.set()
            self._late_write_done.set()
        for commit, (_, (outcome, *_)) in zip(commits, replies, strict=True):
            if outcome == b"ok" and _entry(commit) in taken:
                promises.check_commit_without_lease(self, commit)
        return replies

    async def let_old_owner_go_first(self, worker, commits):
        if self._late_entries.intersection(map(_entry, commits)):
            self._overtaken.set()
            await self._late_write_done.wait()

    async def slip_in_commits(self, commits):
        """Commits each run unchanged, as another worker does when it answers a decision for an unknown request."""
        runs = self.client.connection.runs
        for commit in commits:
            head = await runs.load(commit["run"])
            await runs.commit(Commit(run=head.run.id, first_seq=head.run.seq + 1), head, head.run)

    def _start_worker(self):
        self._workers.append(Mortal(self, self._app))

    async def _thaw(self):
        if self.fault is Fault.FREEZE_BEFORE and self.struck:
            await self._late_write_done.wait()
        for worker in self._workers:
            worker.awake.set()

    @property
    def busy(self):
        return any(
            worker.dispatcher._services.tasks for worker in self._workers if worker.dispatcher and not worker.dead
        )

    # What people do.

    async def submit(self, **options):
        return await self.client.submit(self.scenario.agents[0].name, "go", **options)

    async def attend(self, run_id):
        """Answers the run's requests until it ends. None if retention has removed it."""
        while True:
            try:
                result = await self.client.wait(run_id)
            except StateError:
                assert "retention" in self.scenario.options, "the run is lost"
                return None
            await promises.check_listing(self)
            if not result.interrupted:
                return result
            fresh = [request for request in result.interrupt.pendings if request.id not in self._seen]
            for request in fresh:
                self._seen.add(request.id)
                await (self.scenario.in_doubt if request.kind == "in_doubt" else self.scenario.person)(self, request)
            if not fresh:
                await asyncio.sleep(0.1)

    async def decide(self, request, decision, by="alice"):
        if isinstance(decision, Approve):
            self.note_approval(request, by, decision.arguments)
        receipt = await self.client.decide(request.id, decision, by=by, timeout=PATIENCE)
        self.receipts.append((request.id, receipt.outcome))
        return receipt

    def note_approval(self, request, by, arguments=None):
        if request.kind == "in_doubt":
            self.repeats[request.run_id] += 1
        else:
            self.approvals.append((request.run_id, request.tool_name, arguments or request.arguments, by))

    async def look_into(self, request):
        """Settles a call in doubt as a careful person would: it runs again only if it has left no trace."""
        call = (request.run_id, request.tool_name, request.arguments)
        happened = any((each.run, each.tool, each.arguments) == call for each in self.effects)
        for by in (request.approvers or ["alice"])[: request.quorum]:
            await self.decide(request, Answer("it went through") if happened else Approve(), by)


def _entry(commit):
    return commit["entry"]["lane"], commit["entry"]["id"]
