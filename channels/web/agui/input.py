"""What is taken from an AG-UI request: its ids, one new message from the user, and the answers to interrupts."""

from typing import Any, NamedTuple

from ag_ui import core as ag
from litestar.exceptions import ClientException
from pydantic import ValidationError

from interlock.channels.web.agui.thread import ID_PREFIX
from interlock.channels.web.bodies import Upload, check_session
from interlock.schemas.files import File
from interlock.schemas.scope import check_name


class Said(NamedTuple):
    text: str
    files: list[File]


class Input(NamedTuple):
    thread_id: str
    run_id: str
    said: Said | None
    resume: list[ag.ResumeEntry]


def read_input(body: Any) -> Input:
    try:
        given = ag.RunAgentInput.model_validate(body)
        check_name("threadId", given.thread_id)
        check_name("runId", given.run_id)
        check_session(given.thread_id)
    except ValidationError as error:
        first = error.errors()[0]
        raise ClientException(f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None
    except ValueError as error:
        raise ClientException(str(error)) from None
    return Input(given.thread_id, given.run_id, _new_message(given), given.resume or [])


def _new_message(given: ag.RunAgentInput) -> Said | None:
    spoken = [each for each in given.messages if each.role in ("user", "assistant", "tool")]
    if not spoken or not isinstance(last := spoken[-1], ag.UserMessage) or last.id.startswith(ID_PREFIX):
        return None
    # A client that takes no snapshots sends the interrupted run's own message again when it resumes.
    if given.resume and not any(each.id.startswith(ID_PREFIX) and each.role == "user" for each in spoken):
        return None
    if isinstance(last.content, str):
        return Said(last.content, [])
    texts = [part.text for part in last.content if isinstance(part, ag.TextPart)]
    return Said("\n".join(texts), [_file(part.source) for part in last.content if not isinstance(part, ag.TextPart)])


def _file(source: object) -> File:
    if not isinstance(source, ag.DataSource):
        raise ClientException("send a file's bytes, as a source of type data; the server fetches no URL")
    return Upload(source.value, source.mime_type).file()
