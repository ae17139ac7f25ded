"""Why a guarded call has no result. The text of each is for the model to read."""

from interlock.schemas.errors import ErrorCode, InterlockError


class CallBlockedError(InterlockError):
    """The function was not called: the call was rejected or denied, or the gateway could not be asked."""


class CallFailedError(InterlockError):
    """This is a replay of a call that has run, and that failed or whose result could not be kept."""

    code = ErrorCode.TOOL_ERROR
