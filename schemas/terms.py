"""Who must agree to a request, how the terms of several policies combine, and when votes meet them."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from interlock.schemas.codec import fingerprint

_FRESH = "+fresh="


class Part(Struct, frozen=True, omit_defaults=True):
    """One policy's say in who must agree."""

    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    allow_self: bool = False
    escalate_to: tuple[str, ...] = ()
    break_glass: tuple[str, ...] = ()

    def admits(self, *, escalated: bool) -> tuple[str, ...] | None:
        return self.approvers + self.escalate_to if self.approvers and escalated else self.approvers


Group = tuple[Part, ...]


class Terms(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """An approval policy as it stood when the request opened. Times are in seconds.

    With `needs`, every group must be met, and the parts of a group by different people. `approvers`, `quorum`,
    `escalate_to` and `break_glass` then only sum the parts up.
    """

    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    allow_self: bool = False
    timeout: float | None = None
    on_timeout: Literal["fail", "reject"] = "fail"
    remind_every: float | None = None
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()
    allow_edit: bool = True
    allow_always: bool = False
    message: str | None = None
    denied_message: str | None = None
    break_glass: tuple[str, ...] = ()
    require_note: bool = False
    max_grant: float | None = None
    fresh_sign_in: float | None = None
    needs: tuple[Group, ...] = ()

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.needs or (
            (Part(self.approvers, self.quorum, self.allow_self, self.escalate_to, self.break_glass),),
        )

    @property
    def parts(self) -> list[Part]:
        """Votes name these by their places."""
        return [part for group in self.groups for part in group]

    def authority(self) -> str:
        """Identifies who must agree, so that an approval given under laxer terms does not count under stricter."""
        anyone = self.approvers is None and self.quorum == 1 and not self.needs
        who = "" if anyone else _authority(self.groups)
        return f"{who}{_FRESH}{float(self.fresh_sign_in)}" if self.fresh_sign_in else who

    def overriders(self) -> str:
        return fingerprint(sorted(sorted(part.break_glass) for part in self.parts))

    def are_met_by(self, authority: str) -> bool:
        """Whether an approval that was given under that authority is one under these terms."""
        own = self.authority().partition(_FRESH)[0]
        authority, _, within = authority.partition(_FRESH)
        if self.fresh_sign_in and float(within or "inf") > self.fresh_sign_in:
            return False
        return own == authority or (own != "" and set(own.split()) <= set(authority.split()))

    def seating(self, fits: Sequence[Collection[int]]) -> list[list[int]]:
        """For each part, the votes that count for it. `fits` has for each vote the parts that admit its voter."""
        seated: list[list[int]] = []
        for group in self.groups:
            places = dict(enumerate(group, len(seated)))
            seated += [[] for _ in group]
            for vote in range(len(fits)):
                _seat(vote, fits, places, seated, set())
        return seated


def all_of(terms: Sequence[Terms]) -> Terms:
    """Each is met by different people."""
    return _combined(terms, (tuple(part for each in terms for part in each.parts),))


@lru_cache(maxsize=1024)
def together(*terms: Terms) -> Terms:
    """Each must be met, and one person's approval counts for all that admit them."""
    return _combined(terms, tuple(dict.fromkeys(group for each in terms for group in each.groups)))


def _combined(terms: Sequence[Terms], needs: tuple[Group, ...]) -> Terms:
    """Where they differ, the stricter holds."""
    soonest = min(terms, key=lambda each: (each.timeout is None, each.timeout, each.on_timeout))
    grants = [each.max_grant or 0 for each in terms]
    return Terms(
        approvers=_union(each.approvers or () for each in terms) or None,
        quorum=max(sum(part.quorum for part in group) for group in needs),
        allow_self=any(each.allow_self for each in terms),
        timeout=soonest.timeout,
        on_timeout=soonest.on_timeout,
        remind_every=min(filter(None, (each.remind_every for each in terms)), default=None),
        escalate_after=max(filter(None, (each.escalate_after for each in terms)), default=None),
        escalate_to=_union(each.escalate_to for each in terms),
        allow_edit=all(each.allow_edit for each in terms),
        allow_always=all(each.allow_always for each in terms),
        message=next(filter(None, (each.message for each in terms)), None),
        denied_message=next(filter(None, (each.denied_message for each in terms)), None),
        break_glass=_union(each.break_glass for each in terms),
        require_note=any(each.require_note for each in terms),
        max_grant=min(grants) or None,
        fresh_sign_in=min(filter(None, (each.fresh_sign_in for each in terms)), default=None),
        needs=needs,
    )


def _union(names: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in names for name in each))


@lru_cache(maxsize=1024)
def _authority(groups: tuple[Group, ...]) -> str:
    return " ".join(sorted(fingerprint(*_who_must_agree(group)) for group in groups))


def _who_must_agree(group: Group) -> list[object]:
    parts = sorted((sorted(part.approvers or ()), part.quorum, part.allow_self) for part in group)
    return [field for part in parts for field in part]


def _seat(
    vote: int, fits: Sequence[Collection[int]], places: dict[int, Part], seated: list[list[int]], tried: set[int]
) -> bool:
    """Someone who fits two parts makes way for someone who fits only one."""
    for place in (place for place in places if place in fits[vote] and place not in tried):
        tried.add(place)
        if len(seated[place]) >= places[place].quorum:
            moved = next((other for other in seated[place] if _seat(other, fits, places, seated, tried)), None)
            if moved is None:
                continue
            seated[place].remove(moved)
        seated[place].append(vote)
        return True
    return False
