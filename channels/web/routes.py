"""What the API's routes share: their parameters, their right and their documented problems."""

from typing import Annotated, Any

from litestar.openapi import ResponseSpec
from litestar.params import HeaderParameter, QueryParameter

from interlock.channels.web.problems import Problem
from interlock.schemas.limits import MAX_NAME_LENGTH
from interlock.schemas.tokens import Right

Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
Wait = Annotated[float, QueryParameter(ge=0, le=60, description="Seconds to wait for the outcome.")]
Name = Annotated[str | None, QueryParameter(min_length=1, max_length=MAX_NAME_LENGTH)]
After = Annotated[str | None, QueryParameter(description="The last id of the page before.")]
IdempotencyKey = Annotated[
    str | None, HeaderParameter(name="Idempotency-Key", min_length=1, max_length=MAX_NAME_LENGTH)
]

_PROBLEMS = {
    400: "The request is malformed.",
    401: "The token is missing, revoked or expired.",
    403: "The token lacks the right, or its person may not decide this request.",
    404: "There is no such id in the token's tenant.",
    409: "The session is busy, the run cannot be retried, the request is decided, or the key came with another body.",
    410: "The request has expired.",
    413: "The body, or a value in it, is too large.",
    422: "The agent or policy is unknown, or the decision does not fit the request.",
    429: "The tenant's backlog is full.",
    501: "The server lacks a package that this route needs.",
    503: "Redis is not answering, or cannot take or replicate writes.",
}


def route(right: Right | tuple[Right, ...], name: str, *problems: int, queued: type | None = None) -> dict[str, Any]:
    """Of several rights, any one is enough. A route that lists `chat` must confine such a token by `EndUser`."""
    responses = {
        status: ResponseSpec(Problem, description=_PROBLEMS[status], generate_examples=False)
        for status in sorted((400, 401, 403, 503, *problems))
    }
    if queued is not None:
        responses[202] = ResponseSpec(queued, description="Stored, and not yet settled.", generate_examples=False)
    return {
        "opt": {"rights": right if isinstance(right, tuple) else (right,)},
        "operation_id": name,
        "responses": responses,
    }
