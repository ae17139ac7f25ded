"""The JSON that the API takes and gives."""

from base64 import b64decode
from typing import Annotated, Any, TypeVar, cast

from litestar import Request, Response
from litestar.exceptions import ClientException
from msgspec import Meta, Struct

from interlock.channels.web.access import Identity
from interlock.schemas.decisions import Answer, Approve, Grant, Reject
from interlock.schemas.exact import read_exactly
from interlock.schemas.files import File
from interlock.schemas.limits import MAX_FILES_BYTES, MAX_NAME_LENGTH, MIB
from interlock.schemas.returnable import in_full

T = TypeVar("T")

# Room for the largest input, with JSON's escapes.
MAX_BODY_BYTES = 8 * MIB
MAX_SUBMISSION_BYTES = MAX_BODY_BYTES + MAX_FILES_BYTES * 7 // 5  # Base64, perhaps in lines

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class ApiRequest(Request[Any, Identity, Any]):
    async def body(self) -> bytes:
        """An empty body is an object with no fields."""
        return await super().body() or b"{}"

    async def json(self) -> Any:
        try:
            return read_exactly((await self.body()).decode("utf-8-sig"))
        except ValueError as error:
            raise ClientException(f"the body is not usable JSON: {error}") from None


class Upload(Struct, forbid_unknown_fields=True):
    """An image or a PDF. `data` is Base64."""

    data: str
    media_type: str
    name: str | None = None

    def file(self) -> File:
        """Base64 as tools write it: in lines, in the URL alphabet, without padding, or as a `data:` URL."""
        text = "".join(self.data.rpartition(";base64,")[2].split()).rstrip("=")
        try:
            return File(b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True), self.media_type, self.name)
        except ValueError:
            raise ClientException("the data of a file is not Base64") from None


class Submission(Struct, forbid_unknown_fields=True):
    """The run's tenant and user are the token's."""

    agent: Name
    input: str
    files: list[Upload] = []
    session: Name | None = None
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_session(self.session)


def check_session(session: str | None) -> None:
    # Such a session is a chat's thread: the bot would post this run's answer wherever the caller pointed it.
    if session is not None and session.startswith(("slack:", "teams:")):
        chat = session.partition(":")[0]
        raise ValueError(f"a session that starts with `{chat}:` can only be used from {chat.title()}")


class Asking(Struct, forbid_unknown_fields=True):
    """The request's tenant and user are the token's."""

    policy: Name
    action: str
    details: dict[str, Any] | None = None


class Questioning(Struct, forbid_unknown_fields=True):
    """With `options`, the answer is one of them."""

    policy: Name
    question: str
    options: list[str] | None = None


class Submitted(Struct):
    run_id: str


class Cancellation(Struct, forbid_unknown_fields=True):
    reason: str = ""


class GrantTerms(Struct, forbid_unknown_fields=True):
    """`when` is CEL; without it, the grant is for the same arguments. A misspelt limit is refused, not dropped."""

    seconds: float
    uses: int | None = None
    when: str | None = None

    def __post_init__(self) -> None:
        self.grant()

    def grant(self) -> Grant:
        return Grant(self.seconds, self.uses, self.when)


class _Verdict(Struct, tag_field="verdict", forbid_unknown_fields=True, kw_only=True):
    digest: str | None = None


class Approval(_Verdict, tag="approve"):
    arguments: dict[str, Any] | None = None
    always: bool = False
    note: str = ""
    override: bool = False
    grant: GrantTerms | None = None

    def decision(self) -> Approve:
        grant = self.grant.grant() if self.grant else None
        return Approve(self.arguments, self.always, self.note, self.override, grant)


class Rejection(_Verdict, tag="reject"):
    reason: str = ""

    def decision(self) -> Reject:
        return Reject(self.reason)


class Reply(_Verdict, tag="answer"):
    value: Any

    def decision(self) -> Answer:
        return Answer(self.value)


class _Verdicts(Struct, tag_field="verdict", forbid_unknown_fields=True, kw_only=True):
    requests: Annotated[dict[Name, str], Meta(min_length=1, description="Each request's id, and its digest.")]


class Approvals(_Verdicts, tag="approve"):
    note: str = ""
    override: bool = False

    def decision(self) -> Approve:
        return Approve(note=self.note, override=self.override)


class Rejections(_Verdicts, tag="reject"):
    reason: str = ""

    def decision(self) -> Reject:
        return Reject(self.reason)


def respond(content: T, status: int = 200) -> Response[T]:
    return Response(cast("T", in_full(content)), status_code=status)
