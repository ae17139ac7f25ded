"""An MCP server's own result, kept as a call's `data` so that a gateway can pass it on block for block.

What the call keeps anyway, its text and its files, is not kept twice: a mark stands in its place.
"""

import secrets
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from interlock.schemas.files import File

_WORTH_A_MARK = 200  # characters


def packed(result: dict[str, Any], text: str, files: Sequence[File]) -> dict[str, Any] | None:
    """None if the text says it all."""
    if result == {"content": [{"type": "text", "text": text}]}:
        return None
    mark = secrets.token_hex(8)
    marks = {value: name for name, value in _marked(mark, text, files).items() if len(value) >= _WORTH_A_MARK}
    return {"mcp_result": replaced(result, marks), "mark": mark}


def unpacked(data: Any, text: str, files: Sequence[File]) -> dict[str, Any] | None:
    if not isinstance(data, dict) or data.keys() != {"mcp_result", "mark"}:
        return None
    result: dict[str, Any] = replaced(data["mcp_result"], _marked(data["mark"], text, files))
    return result


def replaced(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value


def _marked(mark: str, text: str, files: Sequence[File]) -> dict[str, str]:
    return {f"{mark} text": text} | {f"{mark} {file.digest}": b64encode(file.data).decode() for file in files}
