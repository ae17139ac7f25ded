"""Requests as AG-UI's interrupts, and its resume entries as decisions."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from ag_ui import core as ag
from msgspec import Struct

from interlock.channels.web.chat.views import OwnRequest, ShownRequest
from interlock.schemas.decisions import Answer, Approve, Decision, Reject
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.requests import Question
from interlock.schemas.returnable import in_full


class _Verdict(Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt edit is refused, since dropping it would approve the call as it stood."""

    approved: bool
    edited_args: dict[str, Any] | None = None
    note: str = ""
    reason: str = ""
    always: bool = False


def interrupt_for(request: ShownRequest, tool_call_id: str | None) -> ag.Interrupt:
    """A sub-agent's call is not in the thread, and so has no `tool_call_id`."""
    if not isinstance(request, OwnRequest):
        return ag.Interrupt(id=request.id, reason="interlock:waiting", message="Waiting for somebody else to decide.")
    question = request.question
    if question is not None and question.plain:
        reason, schema = "input_required", question.schema
    else:
        reason, schema = "tool_call" if tool_call_id and not question else "confirmation", _verdict_schema(request)
    expires = request.expires_at
    return ag.Interrupt(
        id=request.id,
        reason=reason,
        message=request.prompt,
        tool_call_id=tool_call_id,
        response_schema=schema,
        expires_at=None if expires is None else datetime.fromtimestamp(expires, UTC).isoformat(timespec="milliseconds"),
        metadata={"interlock": in_full(request)},
    )


def decision_in(entry: ag.ResumeEntry, question: Question | None) -> Decision:
    if entry.status == "cancelled":
        return Reject("The user dismissed the request.")
    if question is not None and question.plain:
        return Answer(entry.payload)
    try:
        verdict = msgspec.convert(entry.payload, _Verdict | bool)
    except msgspec.ValidationError as error:
        problem = f"the payload for {entry.interrupt_id} does not fit its responseSchema: {error}"
        raise StateError(problem, code=ErrorCode.BAD_REQUEST) from None
    verdict = _Verdict(verdict) if isinstance(verdict, bool) else verdict
    note = verdict.note or verdict.reason
    return Approve(verdict.edited_args, verdict.always, note) if verdict.approved else Reject(note)


def _verdict_schema(request: OwnRequest) -> dict[str, Any]:
    fields: dict[str, Any] = {"approved": {"type": "boolean"}, "note": {"type": "string"}}
    if request.allow_edit:
        fields["editedArgs"] = {"type": "object", "description": "Replaces all the arguments."}
    if request.question is not None and request.question.editable:
        fields["editedArgs"] = {"type": "object", "properties": {"content": {"type": "string"}}}
    if request.allow_always:
        fields["always"] = {"type": "boolean"}
    return {"type": "object", "properties": fields, "required": ["approved", *["note"] * request.require_note]}
