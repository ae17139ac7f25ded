"""From an MCP server's result to what the model reads. The tool has run by now, so nothing here refuses a result."""

import base64
import json
from contextlib import suppress
from typing import Any

from mcp import types

from interlock.agents.mcp.verbatim import packed, replaced
from interlock.agents.values.typed import to_json
from interlock.schemas.codec import dumps, encode
from interlock.schemas.errors import InterlockError
from interlock.schemas.files import File, checked_files, media_type_of
from interlock.schemas.limits import MAX_RESULT_BYTES, check_nesting, check_size

Json = dict[str, Any]

_ENVELOPE = ("content", "structuredContent", "isError", "resultType", "_meta")
_LONG = 200  # characters, from which a value is not worth reading twice


def mended(result: Json) -> Json:
    """The SDK would refuse a whole result for one odd part, and a call that has answered would be in doubt."""
    if result.get("resultType", "complete") != "complete":
        return result
    content, structured = result.get("content") or [], result.get("structuredContent")
    if not content and structured is None:  # a handler's own value, sent in place of a result
        structured = {key: value for key, value in result.items() if key not in _ENVELOPE} or None
    if "resultType" not in result and not isinstance(structured, dict | None):
        structured = {"result": structured}  # older revisions take only an object
    return {
        "resultType": "complete",
        "content": [_mended_block(block) for block in (content if isinstance(content, list) else [content])],
        "structuredContent": structured,
        "isError": result.get("isError") or False,
    }


def _mended_block(block: Any) -> Any:
    if isinstance(block, dict):
        bare = {key: value for key, value in block.items() if key not in ("annotations", "_meta")}
        for candidate in (block, bare):
            with suppress(ValueError):
                known = types.CallToolResult.model_validate({"content": [candidate]}).content[0]
                return known.model_dump(mode="json", by_alias=True, exclude_none=True)
        block = {key: value for key, value in bare.items() if key not in ("data", "blob") or type(value) is not str}
    return {"type": "text", "text": block if isinstance(block, str) else dumps(block)}


def read(result: types.CallToolResult, files: list[File], *, verbatim: bool = False) -> Json:
    """As JSON, since it is kept as a step of the call. Images and PDFs are added to `files`, and stay out of that."""
    texts = [text for block in result.content if (text := _text_of(block, files)).strip()]
    structured = result.structured_content
    if structured is not None and not _is_spelt_out(structured, texts):
        given = {payload for block in result.content if len(payload := _payload(block)) >= _LONG}
        texts.append(dumps(_without(given, structured)))
    nothing = "The tool failed, and gave no reason." if result.is_error else "The tool ran, and returned nothing."
    text = "\n".join(texts) or nothing
    if verbatim:
        blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        whole = {"content": blocks} | ({} if structured is None else {"structuredContent": structured})
        structured = packed(whole, text, files)
    elif files:
        structured = _without({base64.b64encode(file.data).decode() for file in files}, structured)
    return _keepable({"failed": result.is_error, "text": text, "data": structured, "files": len(files)})


def _keepable(reply: Json) -> Json:
    """The text holds what the data does, so the data goes first."""
    for kept in (reply, reply | {"data": None}):
        try:
            check_nesting("its result", kept)
            check_size("its result", len(encode(to_json(kept))), MAX_RESULT_BYTES)
            return kept
        except (InterlockError, ValueError) as error:
            problem = str(error)
    return {"failed": True, "text": f"The tool ran, but its result cannot be kept: {problem}"}


def _text_of(block: types.ContentBlock, files: list[File]) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, types.EmbeddedResource):
        return _binary(block.type, block.mime_type, block.data, files)
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[{resource.uri}]\n{resource.text}"
    return _binary(resource.uri, resource.mime_type or "application/octet-stream", resource.blob, files)


def _binary(name: str, media_type: str, encoded: str, files: list[File]) -> str:
    """All content that comes as base64: images, audio, and embedded files."""
    if media_type.startswith(("text/", "application/json")):
        with suppress(ValueError):
            return f"[{name}]\n{base64.b64decode(encoded).decode()}"
    elif media_type.lower().startswith(("image/", "application/pdf", "application/octet-stream")):
        try:
            data = base64.b64decode(encoded)
            files[:] = checked_files([*files, File(data, media_type_of(data))], known=files)
            return f"[{name} ({files[-1].media_type}), attached]"
        except ValueError:
            pass
        except InterlockError as error:
            return f"[{name} ({media_type}), not shown: {error}]"
    return f"[{name} ({media_type}), not shown]"


def _payload(block: types.ContentBlock) -> str:
    holder = getattr(block, "resource", block)
    return next((getattr(holder, field) for field in ("text", "data", "blob") if hasattr(holder, field)), "")


def _is_spelt_out(structured: Any, texts: list[str]) -> bool:
    """Servers should repeat it as text. SDKs put a plain value under one key, and give a list a block for each item."""
    if not texts:
        return False
    values = [_json_in(text) for text in texts]
    spellings = [*texts, *values, texts, values]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return any(value in spellings for value in (structured, *wrapped))


def _json_in(text: str) -> Any:
    for part in (text, text[text.find("{") : text.rfind("}") + 1]):
        with suppress(ValueError, RecursionError):
            return json.loads(part)
    return text


def _without(given: set[str], value: Any) -> Any:
    return replaced(value, dict.fromkeys(given, "[as above]"))
