"""The prompt at which a person decides a request that the terminal has just shown."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from rich.console import Console

from interlock.channels.terminal import ask_line, ask_yes_no, fields, inert
from interlock.channels.view import granting
from interlock.channels.view.contents import grant_terms
from interlock.channels.view.offers import offers
from interlock.channels.view.text import one_line
from interlock.schemas.decisions import Approve, Grant, Reject
from interlock.schemas.durations import written_duration
from interlock.schemas.requests import PendingAction

T = TypeVar("T")

# What is typed for each act, whole or as its first letter.
_WORDS = {"approve": "yes", "always": "always", "grant": "grant", "reject": "no", "override": "override"}


def ask_decision(console: Console, action: PendingAction) -> Approve | Reject | None:
    """None leaves the request open. Raises `EOFError` at the end of input."""
    labels = {_WORDS[act]: label for act, label in offers(action).items() if act in _WORDS}
    if action.proposed_grant and "grant" in labels:
        labels["proposed"] = "Approve with the proposed grant"
    console.print(fields(labels.items()))
    keys = "/".join(word[0] for word in labels)
    word = _ask(console, "Your decision", f"{keys}, or Enter to skip", partial(_chosen, list(labels)))
    if word is None:
        return None
    if word == "no":
        return Reject(ask_line(console, "Reason", "optional; the agent reads it"))
    grant = action.proposed_grant if word == "proposed" else None
    if word == "grant":
        grant = _ask_grant(console, action)
        if not confirms_grant(console, grant):
            return ask_decision(console, action)
    needs_note = action.require_note or word == "override"
    note = _ask(console, "Note", "required; kept in the audit trail", _filled) if needs_note else ""
    return Approve(always=word == "always", note=note, override=word == "override", grant=grant)


def confirms_grant(console: Console, grant: Grant) -> bool:
    return ask_yes_no(console, one_line(f"Approve, and grant {grant_terms(grant)}?"))


def _ask_grant(console: Console, action: PendingAction) -> Grant:
    longest = f"up to {written_duration(action.max_grant or 0)}"
    seconds = _ask(console, "For how long?", longest, partial(granting.read_seconds, action))
    uses = _ask(console, "How many more calls?", "Enter for no limit", granting.read_uses)
    while True:
        same = [name for name in granting.fixable(action) if not ask_yes_no(console, f"May {one_line(name)} differ?")]
        when = ask_line(console, "Only where", "optional; CEL")
        try:
            return Grant(seconds, uses, granting.read_condition(action, same, when))
        except ValueError as error:
            console.print(inert(error, "red"))


def _ask(console: Console, question: str, hint: str, read: Callable[[str], T]) -> T:
    while True:
        typed = ask_line(console, question, hint)
        try:
            return read(typed)
        except ValueError as error:
            console.print(inert(error, "red"))


def _chosen(words: list[str], typed: str) -> str | None:
    word = next((word for word in words if typed.lower() in (word, word[0])), None)
    if typed and word is None:
        raise ValueError(f"type one of: {', '.join(words)}")
    return word


def _filled(typed: str) -> str:
    if not typed:
        raise ValueError("say why")
    return typed
