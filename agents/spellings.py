"""Finding out whether a gate function compares a typed argument with its text.

`a["env"] == "production"` is false for an enum, and raises nothing, so the call would run with nobody asked. The
function is therefore asked again, with stand-ins that also equal their JSON spelling. One position is replaced at a
time, since `is` cannot be stood in for and must keep working on the others.
"""

import copy
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import wrapt

from interlock.agents.typed import to_json
from interlock.agents.values import Position, typed_parts, with_typed_parts

Ask = Callable[[dict[str, Any]], Awaitable[Any]]


class _Use(Enum):
    COMPARED = auto()
    LOOKED_UP = auto()
    PRINTED = auto()


_AsText = set[tuple[Position, _Use]]


class Meant(NamedTuple):
    """The answer with those arguments read as text. It is not `certain` if the function only turned one into text."""

    answer: Any
    arguments: list[str]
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


async def as_meant(ask: Ask, values: dict[str, Any], read: set[str], *, printed: bool) -> Meant | None:
    """None if the function takes no argument for its text. With `printed`, `str()` and f-strings count too.

    `ask` keeps adding to `read`. Arguments that it never reads need no trial.
    """
    as_text: _AsText = set()
    known = -1
    while known < len(as_text) + len(read):  # each finding may open a branch that was not taken before
        known = len(as_text) + len(read)
        parts = (part for name in sorted(values.keys() & read) for part in typed_parts(values[name], name))
        positions = list(dict.fromkeys(position for position, _ in parts))
        for position in positions:
            as_text |= await _taken_for_text(ask, values, as_text, [position], printed)
        if printed and len(positions) > 1:  # `str(a) == "x" and str(b) == "y"` changes only with both
            as_text |= await _taken_for_text(ask, values, as_text, positions, printed)
    if not as_text:
        return None
    arguments = sorted({position[0] for position, _ in as_text})
    answer = await ask(_Trial(as_text).arguments(values))
    return Meant(answer, arguments, certain=all(use is not _Use.PRINTED for _, use in as_text))


async def _taken_for_text(
    ask: Ask, values: dict[str, Any], known: _AsText, group: list[Position], printed: bool
) -> _AsText:
    compared = known | {(position, _Use.COMPARED) for position in group}
    control = await _Trial(compared).run(ask, values)
    found = {(position, _Use.COMPARED) for position in control.matches}
    if looked_up := {each for each in control.uses - known if each[1] is _Use.LOOKED_UP}:
        trial = await _Trial(compared | looked_up).run(ask, values)
        found |= {(position, _Use.LOOKED_UP) for position in trial.matches - control.matches}
    if printed and any(use is _Use.PRINTED for _, use in control.uses - known):
        shown = {(position, _Use.PRINTED) for position in group}
        trial = await _Trial(compared | shown).run(ask, values)
        found |= shown & trial.uses if trial.outcome != control.outcome else set()
    return found


class _Trial:
    def __init__(self, as_text: _AsText) -> None:
        self.as_text = as_text
        self.uses: _AsText = set()
        self.matches: Counter[Position] = Counter()
        self.outcome: Any = None

    def arguments(self, values: dict[str, Any]) -> dict[str, Any]:
        positions = {position for position, _ in self.as_text}

        def stand_in(position: Position, part: Any, rebuilt: Any) -> Any:
            if position not in positions:
                return rebuilt
            return _StandIn(rebuilt, to_json(part, as_arguments=True), position, self)

        return {name: with_typed_parts(value, stand_in, (name,)) for name, value in copy.deepcopy(values).items()}

    async def run(self, ask: Ask, values: dict[str, Any]) -> "_Trial":
        try:
            self.outcome = await ask(self.arguments(values))
        except TimeoutError:
            raise
        except Exception as error:  # it answered for the real values, so a stand-in was the trouble
            self.outcome = type(error)
        return self

    def reads_as_text(self, position: Position, use: _Use) -> bool:
        self.uses.add((position, use))
        return (position, use) in self.as_text


class _StandIn(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, value: Any, spelled: Any, position: Position, trial: _Trial) -> None:
        super().__init__(value)
        self._self_spelled, self._self_position, self._self_trial = spelled, position, trial

    def __eq__(self, other: object) -> bool:
        if self.__wrapped__ == other:
            return True
        return self._matched(other == self._self_spelled or (type(other) is str and other == str(self.__wrapped__)))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, item: object) -> bool:
        return item in self.__wrapped__ or self._matched(
            isinstance(self._self_spelled, dict) and isinstance(item, str) and item in self._self_spelled
        )

    def __hash__(self) -> int:
        spelled = self._self_spelled
        differs = isinstance(spelled, Hashable) and hash(spelled) != hash(self.__wrapped__)
        as_text = differs and self._self_trial.reads_as_text(self._self_position, _Use.LOOKED_UP)
        return hash(spelled if as_text else self.__wrapped__)

    def __str__(self) -> str:
        own, spelled = str(self.__wrapped__), str(self._self_spelled)
        differs = own != spelled and isinstance(self._self_spelled, Hashable)
        return spelled if differs and self._self_trial.reads_as_text(self._self_position, _Use.PRINTED) else own

    def __format__(self, spec: str) -> str:
        return format(self.__wrapped__, spec) if spec else str(self)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __deepcopy__(self, memo: object) -> "_StandIn":
        return self

    def _matched(self, matched: bool) -> bool:
        if matched:
            self._self_trial.matches[self._self_position] += 1
        return matched
