"""Finding out whether a gate function takes a typed argument for its JSON spelling.

`a["env"] == "production"` is false for an enum, and raises nothing, so the call would run with nobody asked. The
function is therefore asked again, in two ways:

- With plain JSON. That is what a function means which never shows that it knows the types.
- With stand-ins that equal both spellings, for one that mixes them. One position is replaced at a time, since `is`
  cannot be stood in for and must keep working on the others.
"""

import copy
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

import wrapt

from interlock.agents.values.typed import from_json, to_json
from interlock.agents.values.walking import Position, typed_parts, with_typed_parts

Ask = Callable[[dict[str, Any]], Awaitable[Any]]


class _Use(Enum):
    COMPARED = auto()
    LOOKED_UP = auto()
    PRINTED = auto()


_AsText = set[tuple[Position, _Use]]


class Meant(NamedTuple):
    """The answer with the arguments read as text. It is `certain` if the function was seen to compare them with it."""

    answer: Any
    certain: bool


class Watched(dict[str, Any]):
    """Arguments that note in `read` which of them were."""

    def __init__(self, values: dict[str, Any], read: set[str]) -> None:
        super().__init__(values)
        self.read = read

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:  # with this, `**` and `dict()` go through `__getitem__`
        return super().__iter__()

    def __getattribute__(self, name: str) -> Any:
        if name in ("items", "values", "copy", "pop", "popitem", "setdefault"):
            self.read.update(self)
        return super().__getattribute__(name)

    def __eq__(self, other: object) -> bool:
        return dict(self) == other

    def __ne__(self, other: object) -> bool:
        return dict(self) != other


def copied(values: dict[str, Any]) -> dict[str, Any]:
    """Made as every trial's arguments are. A set that was copied in another way may have another order."""
    return _Trial(set()).arguments(values)


class Readings:
    """What else a function may have meant than `answer`, which it gave for the real values. `read` is what it read."""

    def __init__(self, ask: Ask, values: dict[str, Any], read: set[str], answer: Any) -> None:
        self._ask = ask
        self._values = values
        self._read = read
        self._answer = answer
        self._as_text: _AsText = set()
        self._knows_types = False

    @property
    def positions(self) -> list[Position]:
        names = sorted(self._values.keys() & self._read)
        return list(dict.fromkeys(position for name in names for position, _ in typed_parts(self._values[name], name)))

    async def meant(self, *, wording_counts: bool) -> list[Meant]:
        """Without `wording_counts`, what it makes of `str(value)` is left to it."""
        if not self.positions:
            return []
        # First, so that a cache inside the function holds the answer for the text.
        plain = await _outcome(self._ask, to_json(self._values, as_arguments=True)) if wording_counts else Exception
        known = -1
        while known < len(self._as_text) + len(self._read):  # each finding may open a branch that was not taken before
            known, positions = len(self._as_text) + len(self._read), self.positions
            for position in positions:
                await self._try([position], wording_counts)
            if wording_counts and len(positions) > 1:  # `str(a) == "x" and str(b) == "y"` changes only with both
                await self._try(positions, wording_counts)
        found = []
        if self._as_text:
            answer = await self._ask(Watched(_Trial(self._as_text).arguments(self._values), self._read))
            found.append(Meant(answer, certain=all(use is not _Use.PRINTED for _, use in self._as_text)))
        if not self._knows_types and plain is not Exception:
            found.append(Meant(plain, certain=False))
        return found

    async def _try(self, group: list[Position], wording_counts: bool) -> None:
        known = set(self._as_text)
        compared = known | {(position, _Use.COMPARED) for position in group}
        control = await self._run(compared)
        self._as_text |= {(position, _Use.COMPARED) for position in control.matches}
        by_identity = not (known or control.matches) and control.outcome not in (self._answer, Exception)
        self._knows_types |= control.met_own_type or by_identity
        if looked_up := {each for each in control.uses - known if each[1] is _Use.LOOKED_UP}:
            trial = await self._run(compared | looked_up)
            self._as_text |= {(position, _Use.LOOKED_UP) for position in trial.matches - control.matches}
        if wording_counts and any(use is _Use.PRINTED for _, use in control.uses - known):
            shown = {(position, _Use.PRINTED) for position in group}
            trial = await self._run(compared | shown)
            self._as_text |= shown & trial.uses if trial.outcome != control.outcome else set()

    async def _run(self, as_text: _AsText) -> "_Trial":
        trial = _Trial(as_text)
        trial.outcome = await _outcome(self._ask, Watched(trial.arguments(self._values), self._read))
        return trial


async def _outcome(ask: Ask, arguments: dict[str, Any]) -> Any:
    try:
        return await ask(arguments)
    except TimeoutError:
        raise
    except Exception:  # it answered for the real values, so these were the trouble
        return Exception


class _Trial:
    def __init__(self, as_text: _AsText) -> None:
        self.as_text = as_text
        self.uses: _AsText = set()
        self.matches: Counter[Position] = Counter()
        self.met_own_type = False
        self.outcome: Any = None

    def arguments(self, values: dict[str, Any]) -> dict[str, Any]:
        positions = {position for position, _ in self.as_text}

        def stand_in(position: Position, part: Any, rebuilt: Any) -> Any:
            return _StandIn(rebuilt, part, position, self) if position in positions else rebuilt

        return {name: with_typed_parts(value, stand_in, name) for name, value in copy.deepcopy(values).items()}

    def reads_as_text(self, position: Position, use: _Use) -> bool:
        self.uses.add((position, use))
        return (position, use) in self.as_text


class _StandIn(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """`value` may hold further stand-ins, and `real` holds none."""

    def __init__(self, value: Any, real: Any, position: Position, trial: _Trial) -> None:
        super().__init__(value)
        self._self_real, self._self_position, self._self_trial = real, position, trial

    def __eq__(self, other: object) -> bool:
        if self.__wrapped__ == other:
            self._self_trial.met_own_type |= other != self._spelled()
            return True
        matched = other == self._spelled() or (type(other) is str and other == str(self._self_real))
        if not matched and type(other) is str:
            with suppress(Exception):  # "/etc/" is the path /etc too
                matched = from_json(other, type(self._self_real)) == self._self_real
        return self._matched(matched)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        self._self_trial.met_own_type |= bool(self._self_real) != bool(self._spelled())
        return bool(self._self_real)

    def __contains__(self, item: object) -> bool:
        if item in self.__wrapped__:
            return True
        return self._matched(isinstance(item, str) and isinstance(spelled := self._spelled(), dict) and item in spelled)

    def __hash__(self) -> int:
        spelled = self._spelled()
        differs = isinstance(spelled, Hashable) and hash(spelled) != hash(self.__wrapped__)
        as_text = differs and self._self_trial.reads_as_text(self._self_position, _Use.LOOKED_UP)
        return hash(spelled if as_text else self.__wrapped__)

    def __str__(self) -> str:
        own, spelled = str(self.__wrapped__), self._spelled()
        differs = isinstance(spelled, Hashable) and own != str(spelled)
        return str(spelled) if differs and self._self_trial.reads_as_text(self._self_position, _Use.PRINTED) else own

    def __format__(self, spec: str) -> str:
        return format(self.__wrapped__, spec) if spec else str(self)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __deepcopy__(self, memo: object) -> "_StandIn":
        return self

    def _spelled(self) -> Any:
        return to_json(self._self_real, as_arguments=True)

    def _matched(self, matched: bool) -> bool:
        if matched:
            self._self_trial.matches[self._self_position] += 1
        return matched
