"""`client.rules`: the namespace's rules, and each tenant's."""

import asyncio
import difflib
import hashlib
from collections.abc import Callable
from typing import Any

from msgspec import structs

from interlock.agents.rules.file import RulesFile, compiled, read_rules
from interlock.agents.rules.ruleset import RuleSet
from interlock.broker.stores.runs import PAGE
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.client.asking import ask_and_wait, served_agent_for
from interlock.client.replay import Replayer
from interlock.client.run_client import RunClient
from interlock.schemas import ids
from interlock.schemas.asks import Ask
from interlock.schemas.codec import Attached, encode, fingerprint
from interlock.schemas.commit import NewRun
from interlock.schemas.errors import ErrorCode, RulesError, StateError
from interlock.schemas.journal import Kind
from interlock.schemas.requests import RequestKind
from interlock.schemas.rules import RULES_AGENT, Replay, RulesVersion
from interlock.schemas.run import FORMAT, Run
from interlock.schemas.scope import DEFAULT_TENANT, Scope, checked_person
from interlock.schemas.steps import review_of, to_journal
from interlock.schemas.tenants import EVERY_TENANT

_KNOWS_RULES = 2  # the first stored format that does
_NO_RULES = "rules: []\n"


class AsyncRules:
    """Without `tenant`, the namespace's. A client that is confined to a tenant can only read that tenant's."""

    def __init__(self, client: RunClient) -> None:
        self._client = client

    async def apply(
        self,
        source: str | bytes,
        *,
        by: str,
        tenant: str | None = None,
        timeout: float | None = None,
        on_ask: Callable[[str], None] = lambda run_id: None,
    ) -> RulesVersion:
        """Puts a file's text in force, if its own tests pass. Otherwise raises `RulesError`, which names the line.

        If the rules in force are `protected_by` a policy, it first waits up to `timeout` seconds for approval.
        """
        draft = read_rules(source, tenant=self._tenant(tenant))
        if failures := draft.failures():
            raise RulesError("; ".join(failures))
        return await self._put_in_force(draft, by, tenant, timeout, on_ask)

    async def rollback(
        self,
        version: int | None = None,
        *,
        by: str,
        tenant: str | None = None,
        timeout: float | None = None,
        on_ask: Callable[[str], None] = lambda run_id: None,
    ) -> RulesVersion:
        """Applies an earlier version again as a new one: by default the one before, and with 0 no rules."""
        current = await self.get(tenant=tenant)
        if current is None:
            raise StateError("no rules have been applied", code=ErrorCode.INVALID_RULES)
        version = current.version - 1 if version is None else version
        earlier = await self.get(version, tenant=tenant) if version else None
        if version and earlier is None:
            raise StateError(f"there are only versions 1 to {current.version}", code=ErrorCode.INVALID_RULES)
        # Its cases are not run again: one that depends on the date must not stand in the way.
        draft = read_rules(earlier.text if earlier else _NO_RULES)
        return await self._put_in_force(draft, by, tenant, timeout, on_ask, version)

    async def get(self, version: int | None = None, *, tenant: str | None = None) -> RulesVersion | None:
        """That version, or the one in force. None if there is none."""
        if version is not None and (type(version) is not int or version < 1):
            raise ValueError(f"version must be a whole number from 1, not {version!r:.80}")
        return await self._client.connection.rules.read(self._tenant(tenant) or EVERY_TENANT, version or 0)

    async def history(self, *, tenant: str | None = None, limit: int = 20) -> list[RulesVersion]:
        """The latest versions, newest first."""
        current = await self.get(tenant=tenant)
        numbers = range(current.version, 0, -1)[: max(limit, 0)] if current else ()
        return list(filter(None, await asyncio.gather(*(self.get(number, tenant=tenant) for number in numbers))))

    async def replay(self, source: str | bytes, *, tenant: str | None = None, limit: int | None = 1000) -> Replay:
        """What a draft would have made of the calls of the latest `limit` runs, where that differs. Changes nothing."""
        tenant = self._tenant(tenant)
        draft = RuleSet(read_rules(source, tenant=tenant).rules, tenant=tenant)
        return await Replayer(self._client.connection, draft, tenant).over_latest(limit)

    def _tenant(self, tenant: str | None) -> str | None:
        tenant = self._client.connection.confine(None if tenant == EVERY_TENANT else tenant)
        return None if tenant is None else Scope(tenant).tenant

    async def _put_in_force(
        self,
        draft: RulesFile,
        by: str,
        tenant: str | None,
        timeout: float | None,
        on_ask: Callable[[str], None],
        restores: int | None = None,
    ) -> RulesVersion:
        connection, tenant = self._client.connection.unconfined("cannot change rules"), self._tenant(tenant)
        if draft.rules and (old := [card.id for card in await connection.workers.live() if card.format < _KNOWS_RULES]):
            raise StateError(f"the worker {old[0]} is of a release that ignores rules; upgrade it first")
        current = await self.get(tenant=tenant)
        if current is not None and current.text == draft.text:
            await self._announce(current)  # which an earlier try may not have finished
            return current
        if draft.protected_by is not None:
            await served_agent_for(self._client, draft.protected_by)  # or nobody could ever change them again
        new = RulesVersion(
            tenant=tenant or EVERY_TENANT,
            version=current.version + 1 if current else 1,
            text=draft.text,
            count=len(draft.rules),
            digest=hashlib.sha256(draft.text.encode()).hexdigest(),
            by=checked_person("by", by),
            channel=self._client.channel,
            at=0,
            protected_by=draft.protected_by,
            restores=restores,
            **_changes(current, draft),
        )
        guarding = [current, await self.get() if tenant else None]
        for policy, scope in [(each.protected_by, _home_of(each)) for each in guarding if each and each.protected_by]:
            asked = _ask_about(current, new)
            result = await ask_and_wait(
                self._client, policy, asked, scope=scope, timeout=timeout, by=by, on_open=on_ask
            )
            if not result:
                raise StateError(f"the change was not approved ({result})", code=ErrorCode.APPROVAL_DENIED)
            new = structs.replace(new, approved_by=new.approved_by + result.by, asks=(*new.asks, result.run_id))
        new = structs.replace(new, at=connection.runner.now(DIRECTORY) / 1000)
        if not await connection.rules.add(new):
            raise StateError(
                "someone else has changed the rules meanwhile; look at theirs", code=ErrorCode.INVALID_RULES
            )
        await self._announce(new)
        return new

    async def _announce(self, new: RulesVersion) -> None:
        """Stops starts under the old rules, has the change journaled, and has the open requests looked at again."""
        connection, tenant = self._client.connection, self._tenant(new.tenant)
        home = await connection.directory.home(tenant or DEFAULT_TENANT)
        revision, _ = await connection.rules.index(0)
        partitions = await connection.directory.partitions(tenant)
        await asyncio.gather(*(connection.rules.stamp(partition, revision) for partition in partitions))
        await connection.runs.submit(_audit_run(new, home))
        await asyncio.gather(*(self._review(partition, tenant, revision) for partition in partitions))

    async def _review(self, partition: int, tenant: str | None, revision: int) -> None:
        connection = self._client.connection
        waiting = connection.lists.pending(partition, tenant)
        runs = list({each.run_id: each.agent async for each in waiting if each.kind is RequestKind.APPROVAL}.items())
        for start in range(0, len(runs), PAGE):
            sends = (review_of(run_id, agent, revision) for run_id, agent in runs[start : start + PAGE])
            await asyncio.gather(*(connection.lanes.send(partition, send) for send in sends))


def _home_of(rules: RulesVersion) -> Scope:
    """So a tenant's people have no say under the namespace's protection."""
    return Scope(DEFAULT_TENANT if rules.tenant == EVERY_TENANT else rules.tenant)


def _changes(current: RulesVersion | None, draft: RulesFile) -> dict[str, Any]:
    earlier = compiled(current).rules if current else ()
    old, new = ({rule.name: (rule.when.source, *rule[2:]) for rule in rules} for rules in (earlier, draft.rules))
    return {
        "added": tuple(name for name in new if name not in old),
        "changed": tuple(name for name in new if old.get(name, new[name]) != new[name]),
        "removed": tuple(name for name in old if name not in new),
    }


def _ask_about(current: RulesVersion | None, new: RulesVersion) -> Ask:
    whose = "the namespace" if new.tenant == EVERY_TENANT else f"tenant {new.tenant}"
    before, labels = current.text if current else "", (f"version {new.version - 1}", f"version {new.version}")
    diff = difflib.unified_diff(before.split("\n"), new.text.split("\n"), *labels, lineterm="")
    return Ask.to_approve(f"Change the rules of {whose}", {"changes": "\n".join(diff), "sha256": new.digest})


def _audit_run(new: RulesVersion, partition: int) -> NewRun:
    scope = _home_of(new)
    run = Run(
        format=FORMAT, id=ids.new_run_id(partition), agent=RULES_AGENT, scope=scope, created_at=round(new.at * 1000)
    )
    facts: dict[str, Any] = {name: value for name, value in structs.asdict(new).items() if value not in (None, ())}
    facts["rules_of"] = facts.pop("tenant")
    del facts["text"], facts["at"]
    first, once = to_journal(run.id, Kind.RULES_APPLIED, facts), fingerprint(RULES_AGENT, new)
    return structs.replace(NewRun.of(run, "", idempotency=once), state=Attached(encode(run)), first=first)
