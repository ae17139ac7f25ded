"""From a call's result to what an MCP client gets."""

from base64 import b64encode
from typing import Any

from interlock.agents.mcp.verbatim import unpacked
from interlock.schemas.calls import CallResult, CallStatus
from interlock.schemas.codec import dumps
from interlock.schemas.files import File

Json = dict[str, Any]


def as_mcp(result: CallResult, *, guarded: bool, modern: bool) -> Json:
    """Guardrails read a result's text, so behind them the caller gets that, and the files that they let past."""
    data = None if guarded else result.data
    whole = unpacked(data, result.text, result.files)
    if whole is None:
        text = [_text(result.text)] if result.text or not result.files else []
        whole = {"content": [*text, *map(_file, result.files)], "structuredContent": data}
    failed = result.failed or result.status is not CallStatus.DONE
    answer = {"resultType": "complete", "content": whole["content"], "isError": failed}
    structured = whole.get("structuredContent")
    if isinstance(structured, dict) or (modern and structured is not None):
        answer["structuredContent"] = structured
    elif structured is not None and not whole["content"]:
        answer["content"] = [_text(result.text)]
    if result.edited:
        note = f"[An approver edited this call. It ran with these arguments: {dumps(result.arguments)}]"
        answer["content"] = [*answer["content"], _text(note)]
    return answer


def error_result(text: str) -> Json:
    return {"resultType": "complete", "content": [_text(text)], "isError": True}


def without_promised_structure(answer: Json) -> Json:
    """A client throws away a success that lacks what the output schema promised, and shows an error as it is."""
    note = _text("[The call has run, so do not repeat it. Only its structured result is missing.]")
    return answer | {"content": [*answer["content"], note], "isError": True}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _file(file: File) -> Json:
    encoded = b64encode(file.data).decode()
    if file.media_type.startswith("image/"):
        return {"type": "image", "data": encoded, "mimeType": file.media_type}
    resource = {"uri": f"urn:sha256:{file.digest}", "mimeType": file.media_type, "blob": encoded}
    return {"type": "resource", "resource": resource}
