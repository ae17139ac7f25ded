"""Conditions in CEL, and the variables that they see."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from msgspec import Struct, json, structs

from interlock.agents.checks import import_extra
from interlock.schemas.codec import encode
from interlock.schemas.limits import MAX_CONDITION_LENGTH
from interlock.schemas.run import Run
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.text import person_key

UNKNOWN_EFFECT = "unknown"
_MOST_ADDITIONS = 4
_QUOTES = ('"""', "'''", '"', "'")
_TEXT = "(?:{})".format(
    "|".join(
        [*(rf"\b[bB]?[rR][bB]?{q}[\s\S]*?{q}" for q in _QUOTES), *(rf"{q}(?:\\[\s\S]|[^\\])*?{q}" for q in _QUOTES)]
    )
)
_TEXT_OR_COMMENT = re.compile(rf"{_TEXT}|//.*")
# The library limits iterations, but not the size of what these build from a model's arguments.
_MULTIPLYING = re.compile(r"\.\s*(replace|format|join)\s*\(")
_LOOP = re.compile(r"\.\s*(all|exists|exists_one|filter|map|optMap|optFlatMap)\s*\(")
_TOKEN = re.compile(r"\w+|\S")
_COMPARED = re.compile(r"""(?<![.\w])(user|effect)\s*[=!]=\s*(["'])([^"'\\]*)\2""")
_EFFECTS = ("read", "write", "external", UNKNOWN_EFFECT)
_CONSTANT = re.compile(rf"\b(matches|timestamp|duration)\(\s*{_TEXT}\s*\)")
_NOISE = re.compile(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container ''\)| \[[A-Z_]+\]$")
_DIGITS_ALIKE, _HUGE = bytes.maketrans(b"123456789", b"0" * 9), b"0" * 19
_INT64 = range(-(2**63), 2**63)


class Subject(Struct, frozen=True, kw_only=True):
    """A call as conditions see it. `now` is in Unix seconds."""

    tool: str
    args: dict[str, Any] = {}
    agent: str = ""
    tenant: str = DEFAULT_TENANT
    user: str = ""
    effect: str = UNKNOWN_EFFECT
    metadata: dict[str, Any] = {}
    now: float = 0
    called: Sequence[str] = ()

    @classmethod
    def of(cls, run: Run, tool: str, args: dict[str, Any], effect: str, at: int, called: Sequence[str]) -> "Subject":
        """`at` is in ms. A run that names no user is its requester's."""
        user = person_key(run.scope.user or next(iter(run.requesters), ""))
        whose: dict[str, Any] = {"agent": run.speaking, "tenant": run.scope.tenant, "metadata": run.metadata}
        return cls(tool=tool, args=args, user=user, effect=effect, now=at / 1000, called=called, **whose)

    def but_for_time(self) -> bytes:
        """As JSON."""
        return encode(structs.replace(self, now=0))

    def activation(self) -> Any:
        return activation_of(self.but_for_time(), self.now)


def activation_of(encoded: bytes, now: float | None = None) -> Any:
    variables = json.decode(encoded)  # the library takes no tuples
    if b"\\u0000" in encoded or _HUGE in encoded.translate(_DIGITS_ALIKE):
        variables = _faithful(variables)
    if now is not None:
        variables["now"] = datetime.fromtimestamp(now, UTC)
    return _environment().Activation(variables)


class Condition:
    """Raises `ValueError` if it cannot be used, and `ConfigurationError` without the extra."""

    def __init__(self, source: str) -> None:
        self.source = source
        if len(source) > MAX_CONDITION_LENGTH:
            raise ValueError(f"it has {len(source):,} characters; the limit is {MAX_CONDITION_LENGTH:,}")
        self._expression = _compiled(source)
        if (kind := self._expression.return_type().name()) not in ("BOOL", "DYN"):
            raise ValueError(f"it gives a {kind.lower()}, not true or false")
        code = _TEXT_OR_COMMENT.sub(lambda found: "" if found[0].startswith("//") else " 0 ", source)
        if _MULTIPLYING.search(code) or code.count("+") > _MOST_ADDITIONS:
            raise ValueError(f"it may cost too much: replace, format, join and over {_MOST_ADDITIONS} + are refused")
        if _LOOP.search(code) and _collects_variables(code):
            raise ValueError(
                "it may cost too much: beside a loop, a list or map that is written out holds only constants"
            )
        for name, _, text in _COMPARED.findall(source):
            if text not in (_EFFECTS if name == "effect" else [person_key(text)]):
                raise ValueError(
                    f"{name} is never {text!r}; it is " + (", ".join(_EFFECTS) if name == "effect" else "in lower case")
                )
        for found in _CONSTANT.finditer(source):  # or a bad pattern would deny calls only once it is in force
            if found[1] in code:
                _value_of(_compiled(f"''.{found[0]}" if found[1] == "matches" else found[0]), None)
        self.reads_now = bool(re.search(r"\bnow\b", source))

    def may_hold_for(self, tool: str) -> bool:
        """In CEL `false && error` is false. So what is false with every other variable missing is false with any."""
        try:
            return _value_of(self._expression, _environment().Activation({"tool": _faithful(tool)})) is not False
        except ValueError:
            return True

    def given(self, tool: str) -> str:
        """Its source, without the test for this tool with which most begin."""
        return self.source.removeprefix(f'tool == "{tool}" && ') if tool.isidentifier() else self.source

    def holds(self, activation: Any) -> bool:
        """Raises `ValueError` if it errs, or gives anything but a boolean."""
        if type(value := _value_of(self._expression, activation)) is not bool:
            raise ValueError(f"it gave a {type(value).__name__}, not true or false")
        return value


def _collects_variables(code: str) -> bool:
    """Each `[a, a]` that a loop binds again doubles a value, in what counts as one step."""
    literals: list[bool] = []
    previous = ""
    for token in _TOKEN.findall(code):
        if token in "[{":
            literals.append(token == "{" or previous == "in" or not (previous.isidentifier() or previous in ("]", ")")))
        elif token in "]}":
            del literals[-1:]
        elif token.isidentifier() and token not in ("true", "false", "null") and any(literals):
            return True
        previous = token
    return False


@lru_cache(maxsize=1024)
def condition(source: str) -> Condition:
    return Condition(source)


class Batch:
    """Several conditions as one expression, which is twenty times faster than asking each."""

    def __init__(self, sources: Sequence[str]) -> None:
        try:
            self._expression = _compiled("[" + ",".join(f"({each}\n)" for each in sources) + "]")
        except ValueError:  # nested too deeply, with the list around it
            self._expression = _compiled("[0]")

    def results(self, activation: Any) -> list[bool] | None:
        """None if each must be asked by itself, to find the one that fails."""
        try:
            values: list[Any] = _value_of(self._expression, activation)
        except ValueError:
            return None
        return values if {*map(type, values)} == {bool} else None


@lru_cache(maxsize=1024)
def batch(sources: tuple[str, ...]) -> Batch:
    """Many tools are left with the same conditions."""
    return Batch(sources)


@cache
def _environment() -> Any:
    cel, strings, optional = (
        import_extra(f"cel_expr_python.{module}", extra="rules", needed_by="Evaluating rules")
        for module in ("cel", "ext.ext_strings", "ext.ext_optional")
    )
    kind = cel.Type
    variables = dict.fromkeys(("tool", "agent", "tenant", "user", "effect"), kind.STRING)
    variables |= dict.fromkeys(("args", "metadata"), kind.Map(kind.STRING, kind.DYN))
    variables |= {"now": kind.TIMESTAMP, "called": kind.List(kind.STRING)}
    return cel.NewEnv(variables=variables, extensions=[strings.ExtStrings(), optional.ExtOptional()])


def _compiled(source: str) -> Any:
    environment = _environment()
    try:
        return environment.compile(source)
    except (RuntimeError, TypeError) as error:
        problem = _NOISE.sub("", str(error).partition("\n")[0])
        known = f"; the variables are {', '.join(Subject.__struct_fields__)}" if "undeclared" in problem else ""
        raise ValueError(problem + known) from None


def _value_of(expression: Any, activation: Any) -> Any:
    try:
        value = expression.eval(activation)
        if value.type().name() != "ERROR":
            return value.plain_value()
        problem = value.value()
    except RuntimeError as error:
        problem = error
    raise ValueError(_NOISE.sub("", str(problem))[:300])


def _faithful(value: Any) -> Any:
    """The library ends text at a NUL, so `ls<NUL>; rm` would equal `ls`. And one huge number fails every condition."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {_faithful(name): _faithful(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_faithful, value)]
    return float(str(value)) if type(value) is int and value not in _INT64 else value
