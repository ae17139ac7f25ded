"""What a decision means as the answer to a question."""

from typing import Any

from interlock.agents.values.validation import Validator
from interlock.schemas.decisions import Verdict
from interlock.schemas.requests import Question


def read_answer(question: Question, verdict: Verdict, value: Any, note: str, quorum: int = 1) -> tuple[Verdict, Any]:
    """The verdict and value that count. Raises `ValueError` with the reason if the question cannot take them."""
    if question.form == "review" and verdict == "approve" and isinstance(value, dict) and set(value) == {"content"}:
        verdict, value = "answer", value["content"]
    if verdict == "approve" and value is not None:
        raise ValueError("a question has no arguments to edit")
    if not question.plain:
        return _grant(question, verdict, value)
    takes_bool = question.schema is None or question.schema.get("type") == "boolean"
    if verdict == "reject":
        # Under a quorum an answer needs several people, so a rejection, which is final, cannot stand for "no".
        return ("answer", False) if takes_bool and not note and quorum == 1 else (verdict, None)
    if verdict == "approve":
        if not takes_bool:
            raise ValueError("this question needs an answer, not an approval")
        return "answer", True
    return "answer", _fitted(question, _option_id(question, value))


def _grant(question: Question, verdict: Verdict, value: Any) -> tuple[Verdict, Any]:
    if verdict != "answer":
        return verdict, None
    if isinstance(value, bool):
        return "approve" if value else "reject", None
    if question.form == "authorize":
        raise ValueError("an authorization takes approve or reject")
    if value == question.details["content"]:
        return "approve", None
    if not question.editable:
        raise ValueError("this review cannot be edited; approve or reject it")
    return "answer", _fitted(question, value)


def _option_id(question: Question, value: Any) -> Any:
    """An option may be named by id or label, as people type them, where that fits only one."""
    if not isinstance(value, str) or any(option.id == value for option in question.options):
        return value
    typed = value.strip().casefold()
    matches = [option.id for option in question.options if typed in (option.id.casefold(), option.label.casefold())]
    return matches[0] if len(matches) == 1 else value


def _fitted(question: Question, value: Any) -> Any:
    if question.schema is not None and (problem := Validator(question.schema, what="the question").problem(value)):
        raise ValueError(f"the answer does not fit: {problem}")
    # JSON Schema counts 3.0 as an integer.
    return int(value) if question.schema and question.schema.get("type") == "integer" else value
