"""What the index of requests holds; see listings.lua.

A member is `<term> <agent> <tool and tags> <listing>`, with tabs between. A term is a digest of the tenant and of one
thing that is true of the request, so the index holds no text of a user's. Members that differ only in their listing
are a *group*, which Redis counts and pages through at a cost that does not depend on its size.
"""

from base64 import b64encode
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from interlock.schemas.decisions import Voter
from interlock.schemas.journal import Record
from interlock.schemas.listings import owned_by
from interlock.schemas.requests import Request, RequestKind, listing_of
from interlock.schemas.run import FORMAT, Run
from interlock.schemas.terms import Terms
from interlock.schemas.text import person_key
from interlock.schemas.words import indexed_words

_TAG = "\x1f"
_OPERATORS = "\noperators"  # no name has a line break
_FOR_ITS_USER = "!"
_KIND_TAGS = {
    RequestKind.APPROVAL: "",
    RequestKind.QUESTION: "q",
    RequestKind.BREAKPOINT: "b",
    RequestKind.IN_DOUBT: "d",
}
_KINDS = {tag: kind for kind, tag in _KIND_TAGS.items()}


class Fact(StrEnum):
    WORD = "word"
    MORE_WORDS = "more words"  # than have entries
    REQUESTER = "requester"
    APPROVER = "approver"
    APPROVER_OF_OWN = "approver of own"  # also of their own run
    VOTER = "voter"
    CLOSED = "closed"
    CLOSED_BY = "closed by"


class Shelf(NamedTuple):
    agent: str
    tool: str
    kind: RequestKind

    def is_among(self, agent: str | None, tool: str | None, kind: RequestKind | None) -> bool:
        """None stands for any."""
        return (
            agent in (None, self.agent) and kind in (None, self.kind) and (tool is None or _shelved(tool) == self.tool)
        )


class Group(NamedTuple):
    """`tag` is the outcome of closed requests. Under a person's term it stands for who else may decide them."""

    prefix: str
    size: int
    shelf: Shelf
    tag: str

    @classmethod
    def of(cls, prefix: str, size: int) -> "Group":
        _, agent, tagged, _ = prefix.split("\t")
        tool, kind, tag, *_ = [*tagged.split(_TAG), "", ""]
        return cls(prefix, size, Shelf(agent, tool, _KINDS[kind]), tag)

    @property
    def is_for_its_user(self) -> bool:
        return self.tag.endswith(_FOR_ITS_USER)


@lru_cache(4096)
def term(tenant: str, fact: Fact, value: str = "") -> str:
    return _digest(f"{fact}\0{value}\0{tenant}")


def own_names(voter: Voter) -> list[str]:
    names = dict.fromkeys((voter.name, voter.alias, voter.teams_alias, voter.address))
    return [name for name in names if name and not _is_shared(name)]


def shared_names(voter: Voter) -> list[str]:
    """With `own_names`, all under which authority.py admits them."""
    return ["*", *(f"group:{each}" for each in voter.groups), *([_OPERATORS] if voter.standing == "operator" else [])]


def open_entries(run: Run, requests: Iterable[Request]) -> list[str]:
    """An entry is its terms, with spaces between, and what follows each in its member."""
    return [entry for request in requests for entry in (_by_words(run, request), _by_people(run, request))]


def changed_entries(before: Run, run: Run) -> tuple[list[str], list[str]]:
    """Those to remove, and those to add. A run of format 1 may have none yet."""
    if before.format < FORMAT:
        return [], open_entries(run, run.requests)
    was, now = ({each.id: each for each in head.requests} for head in (before, run))
    same = {name for name in was.keys() & now.keys() if _standing(was[name]) == _standing(now[name])}
    return (
        open_entries(before, (each for each in before.requests if each.id not in same)),
        open_entries(run, (each for each in run.requests if each.id not in same)),
    )


def closed_entry(run: Run, settled: Record) -> str:
    tenant, facts = run.scope.tenant, settled.facts
    terms = [term(tenant, Fact.CLOSED), *(term(tenant, Fact.CLOSED_BY, name) for name in facts.get("by", ()))]
    shelf = Shelf(run.agent, facts.get("tool", ""), RequestKind(facts["request_kind"]))
    return _entry(terms, shelf, facts["outcome"], listing_of(settled.at, facts["request"]))


def _shelved(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _standing(request: Request) -> object:
    """All that can change while it is open and that bears on its entries."""
    return request.votes, request.escalated


def _by_words(run: Run, request: Request) -> str:
    tenant, (words, has_more) = run.scope.tenant, indexed_words(request)
    terms = [owned_by(), owned_by(tenant), *(term(tenant, Fact.WORD, word) for word in words)]
    terms += [term(tenant, Fact.MORE_WORDS)] if has_more else []
    return _entry(terms, Shelf(run.agent, request.tool or "", request.kind), "", request.listing)


def _by_people(run: Run, request: Request) -> str:
    for_its_user = request.question is not None and request.question.plain and not request.governed
    admitted, tag = _audience(request.terms, request.escalated, for_its_user)
    requesters = run.requester_keys
    voters = {vote.by for vote in request.votes}
    facts = [(Fact.REQUESTER, name) for name in sorted(requesters)] + [(Fact.VOTER, name) for name in sorted(voters)]
    facts += [
        (fact, name)
        for fact, name in admitted
        if _is_shared(name) or not (name in voters or (name in requesters and fact is Fact.APPROVER))
    ]
    terms = (term(run.scope.tenant, *fact) for fact in facts)
    return _entry(terms, Shelf(run.agent, request.tool or "", request.kind), tag, request.listing)


@lru_cache(1024)
def _audience(terms: Terms, escalated: bool, for_its_user: bool) -> tuple[list[tuple[Fact, str]], str]:
    """Who may decide, and a tag by which someone who is admitted under several names counts the request once.

    The tag leaves single people out where it can, or a policy that names each user's manager would make many groups.
    """
    admitted = set()
    for part in terms.parts:
        names = part.admits(escalated=escalated)
        fact = Fact.APPROVER_OF_OWN if names is None or part.allow_self or for_its_user else Fact.APPROVER
        admitted |= {(fact, name) for name in ([_OPERATORS] if names is None else map(person_key, names))}
    facts = {fact for fact, _ in admitted}
    spellings = {name.partition(":")[0] if ":" in name else "" for _, name in admitted if not _is_shared(name)}
    is_mixed = for_its_user or len(facts) > 1 or len(spellings) > 1
    telling = sorted(f"{fact} {name}" for fact, name in admitted if is_mixed or _is_shared(name))
    return sorted(admitted), _digest("\0".join([*sorted(facts), *sorted(spellings), *telling]))[
        :7
    ] + _FOR_ITS_USER * for_its_user


def _is_shared(name: str) -> bool:
    return name in ("*", _OPERATORS) or name.startswith("group:")


def _entry(terms: Iterable[str], shelf: Shelf, tag: str, listing: str) -> str:
    tagged = f"{_shelved(shelf.tool)}{_TAG}{_KIND_TAGS[shelf.kind]}{_TAG}{tag}".rstrip(_TAG)
    return f"{' '.join(terms)}\t{shelf.agent}\t{tagged}\t{listing}"


def _digest(text: str) -> str:
    return b64encode(blake2b(text.encode(errors="backslashreplace"), digest_size=9).digest()).decode()
