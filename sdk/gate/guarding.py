"""A plain function behind a gateway: which of its arguments are the call, and how it gets the approved ones."""

import copy
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property, wraps
from typing import Any, get_args, get_origin, get_type_hints

from interlock.agents.tools.signature import Signature
from interlock.agents.values.typed import to_json
from interlock.agents.values.walking import typed_parts
from interlock.gate import graph_tasks
from interlock.gate.call_ids import key_of
from interlock.gate.errors import CallBlockedError
from interlock.gate.passage import Approved, Passage, Wish
from interlock.gateway.remote import Remote
from interlock.schemas.codec import dumps
from interlock.schemas.errors import ErrorCode, SchemaError
from interlock.schemas.scope import check_outside_tool_name

Key = str | Callable[..., object] | None

# By package and name, so that none of the frameworks is imported.
_INJECTED = {
    ("agents", "RunContextWrapper"),
    ("interlock", "Context"),
    ("langchain_core", "InjectedToolArg"),
    ("langchain_core", "RunnableConfig"),
    ("langchain_core", "_DirectlyInjectedToolArg"),
    ("langchain_core", "BaseCallbackManager"),
    ("langchain_core", "BaseRunManager"),
    ("langgraph", "BaseStore"),
    ("langgraph", "Runtime"),
    ("pydantic_ai", "RunContext"),
}


def guarded(remote: Remote, fn: Callable[..., Any], name: str | None, key: Key, omit: Collection[str]) -> Any:
    guard = _Guard(remote, fn, name, key, omit)

    def call(*args: Any, **kwargs: Any) -> Any:
        passage, run = guard.prepare(args, kwargs)
        return passage.run(run)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        passage, run = guard.prepare(args, kwargs)
        return await passage.arun(run)

    return wraps(fn)(acall if inspect.iscoroutinefunction(fn) else call)


class _Guard:
    def __init__(self, remote: Remote, fn: Any, name: str | None, key: Key, omit: Collection[str]) -> None:
        if not inspect.isroutine(fn) or inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"guard takes a function that returns its result, not {fn!r:.80}")
        self._remote, self._fn, self._key = remote, fn, key
        self._name = name or fn.__name__
        check_outside_tool_name(self._name)
        self._declared = inspect.signature(fn)
        self._omitted = {omit} if isinstance(omit, str) else set(omit)
        if unknown := self._omitted - self._declared.parameters.keys():
            raise TypeError(f"omit names {min(unknown)!r}, which is no parameter of {self._name}")

    @cached_property
    def _hints(self) -> dict[str, Any]:
        """At the first call, when the types that it names exist."""
        try:
            return get_type_hints(self._fn, include_extras=True)
        except NameError as error:
            raise SchemaError(f"{self._name} names a type that cannot be found ({error})") from error

    @cached_property
    def _sent(self) -> dict[str, Any]:
        sent = {}
        for index, (name, parameter) in enumerate(self._declared.parameters.items()):
            hint: Any = self._hints.get(name, Any)
            if not (name in self._omitted or (index == 0 and name in ("self", "cls")) or _is_injected(hint)):
                many = {parameter.VAR_POSITIONAL: list[hint], parameter.VAR_KEYWORD: dict[str, hint]}
                sent[name] = many.get(parameter.kind, hint)  # type: ignore[call-overload]
        return sent

    @cached_property
    def _signature(self) -> Signature:
        def shape() -> None: ...

        kept = [self._declared.parameters[name] for name in self._sent]
        shape.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in kept])  # type: ignore[attr-defined]
        shape.__annotations__ = self._sent
        return Signature(self._name, shape, None)

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Passage, Callable[[Approved], Any]]:
        bound, aliases = self._declared.bind(*args, **kwargs), self._signature.aliases
        given = {name: value for name, value in bound.arguments.items() if name in self._sent}
        arguments = {aliases[name]: _as_json(name, value) for name, value in given.items()}
        # With no annotation to convert to, a value stays what it is, as it was when it was shown.
        untyped = {name: copy.deepcopy(value) for name, value in given.items() if self._sent[name] is Any}
        bound.apply_defaults()
        for name in self._sent.keys() - given.keys():
            if self._declared.parameters[name].default is inspect.Parameter.empty:  # *args and **kwargs
                arguments[name] = to_json(bound.arguments[name])
        key = self._key(*args, **kwargs) if callable(self._key) else self._key
        contexts = (value for name, value in bound.arguments.items() if _is_injected(self._hints.get(name)))
        call_ids = (key_of(getattr(each, "tool_call_id", None), self._name) for each in contexts)
        key = key if key is not None else next(filter(None, call_ids), None)
        wish = Wish(
            tool=self._name,
            signature=self._signature,
            arguments=arguments,
            key=lambda shown: graph_tasks.key_for(self._name, shown) if key is None else str(key),
            thread=graph_tasks.thread(),
            returns=self._hints.get("return", Any),
            secrets=list(_secrets_in([bound.arguments[name] for name in self._sent])),
            pauses=graph_tasks.pauses(),
        )

        def run(approved: Approved) -> Any:
            same = {
                n: v for n, v in untyped.items() if approved.arguments.get(aliases[n], ...) == arguments[aliases[n]]
            }
            # The caller's own object, wherever it is just what was approved, so that it sees what is done to it.
            values = approved.values | same
            own = {n: v for n, v in given.items() if type(v) is type(values[n]) and _are_alike(v, values[n])}
            bound.arguments.update(values | own)
            return self._fn(*bound.args, **bound.kwargs)

        passage = Passage(self._remote, wish)
        for name, value in given.items():
            if _loses_a_field(arguments[aliases[name]], passage.bound.arguments[aliases[name]]):
                problem = f"Not run: {name} is a {type(value).__name__}, with fields that its annotation would drop"
                raise CallBlockedError(f"{problem}; annotate it as what it is", code=ErrorCode.INVALID_ARGUMENTS)
        return passage, run


def _are_alike(given: Any, approved: Any) -> bool:
    with suppress(TypeError, ValueError):
        return dumps(to_json(given, as_arguments=True)) == dumps(to_json(approved, as_arguments=True))
    return False


def _loses_a_field(given: Any, shown: Any) -> bool:
    if isinstance(given, dict) and isinstance(shown, dict):
        return len(shown) < len(given) or any(_loses_a_field(item, shown.get(name)) for name, item in given.items())
    return isinstance(given, list) and isinstance(shown, list) and any(map(_loses_a_field, given, shown))


def _as_json(name: str, value: Any) -> Any:
    try:
        return to_json(value, as_arguments=True)
    except (TypeError, ValueError) as error:
        problem = f"Not run: {name} cannot be shown to an approver ({error}). If it need not be, list it in omit="
        raise CallBlockedError(problem, code=ErrorCode.INVALID_ARGUMENTS) from None


def _secrets_in(values: list[Any]) -> Iterator[Any]:
    if pydantic := sys.modules.get("pydantic"):
        for _, part in typed_parts(values, ""):
            if isinstance(part, pydantic.SecretStr | pydantic.SecretBytes):
                yield to_json(part, as_arguments=True)


def _is_injected(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    ancestry = getattr(origin if isinstance(origin, type) else type(origin), "__mro__", ())
    if any((each.__module__.partition(".")[0], each.__name__) in _INJECTED for each in ancestry):
        return True
    is_wrapper = getattr(origin, "__name__", "") in ("Annotated", "Union", "UnionType")
    return is_wrapper and any(map(_is_injected, get_args(hint)))
