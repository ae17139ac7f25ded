"""A gateway in front of functions that another program or framework runs. It needs a token, and no Redis."""

from interlock.gate.errors import CallBlockedError, CallFailedError
from interlock.gate.gate import Gate

__all__ = ["CallBlockedError", "CallFailedError", "Gate"]
