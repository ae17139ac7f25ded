"""One run of a pre-tool hook. The programs let a call run when its hook is late or killed, so this one is neither."""

import argparse
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

from interlock.gateway.hooks.programs import Blocked, Json, Program, program_named
from interlock.gateway.remote import Remote
from interlock.gateway.wire import new_ticket
from interlock.schemas.calls import CallStatus, OutsideCall, Runner
from interlock.schemas.durations import read_duration
from interlock.schemas.errors import InterlockError
from interlock.schemas.exact import read_exactly
from interlock.schemas.limits import MAX_INPUT_BYTES

OVERTIME = 5  # seconds past its timeout at which a hook ends, whatever it is stuck in
STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_TIMEOUT = "50"  # within the 60 s that Gemini CLI gives a hook whose settings name no time
_LONGEST_TIMEOUT = 86_400


def answer(arguments: list[str]) -> str:
    """What to print. If it raises, the call is to be blocked."""
    for each in STOPPING:
        signal.signal(each, _stop)
    flags = _flags(arguments)
    program, timeout = program_named(flags.program), read_timeout(flags.timeout)
    watchdog = threading.Timer(timeout + OVERTIME, _give_up)
    watchdog.daemon = True
    watchdog.start()
    try:
        call = _call_in(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1), program)
        token = Path(flags.token_file).expanduser().read_text("utf-8-sig") if flags.token_file else flags.token
        result = Remote(flags.gateway, url=flags.url, token=token).make(call, timeout=timeout)
        if result.status is not CallStatus.ALLOWED:
            raise Blocked(result.text)
        reply = program.allowing(call.arguments, result)
    except (Blocked, InterlockError, OSError, ValueError) as error:
        reply = program.blocking(str(error))
    return "" if reply is None else json.dumps(reply)


def read_timeout(typed: str) -> float:
    try:
        if 0 < (seconds := read_duration(typed)) <= _LONGEST_TIMEOUT:
            return seconds
    except ValueError:
        pass
    raise ValueError("--timeout takes seconds, or a time such as 10m, above zero and up to a day")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Blocked(f"The hook's command is wrong: {message}.\n{self.format_usage()}")


def _flags(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser("interlock hook", add_help=False, allow_abbrev=False)
    parser.add_argument("program", metavar="claude|codex|gemini|cursor")
    parser.add_argument("--gateway", metavar="NAME", required=True)
    parser.add_argument("--timeout", metavar="SECONDS", default=_TIMEOUT)
    for flag in ("--url", "--token", "--token-file"):
        parser.add_argument(flag)
    flags, unknown = parser.parse_known_args(arguments)
    if unknown:  # one may be a token, so they are not repeated
        parser.error("it has an argument that is not among these")
    return flags


def _call_in(sent: bytes, program: Program) -> OutsideCall:
    try:
        if len(sent) > MAX_INPUT_BYTES:
            raise ValueError(f"it is over the limit of {MAX_INPUT_BYTES:,} bytes")
        event = read_exactly(sent.removeprefix(b"\xef\xbb\xbf"))
        if not isinstance(event, dict) or event.get("hook_event_name") != program.event:
            raise ValueError(f"it is not a {program.event} event")
        if isinstance(event.get("tool_input"), str):  # Cursor, for an MCP tool
            event["tool_input"] = read_exactly(event["tool_input"])
        # Cursor names no folder for some tools.
        folder = _field(event, "cwd", str, next(iter(_field(event, "workspace_roots", list, [])), os.getcwd()))
        return OutsideCall(
            tool=_field(event, "tool_name", str),
            arguments=_field(event, "tool_input", dict),
            ticket=new_ticket(),
            runner=Runner.HOST,
            place=folder,
            thread=(session := _field(event, program.session_field, str, "")),
            # With the session here, one session's approval is never handed to another's identical call.
            metadata={"program": program.name, "cwd": folder, "session": session},
        )
    except ValueError as error:
        raise Blocked(f"The hook's input cannot be read as {program.name}'s: {error}.") from None


def _field(event: Json, name: str, kind: type, default: object = None) -> Any:
    value = default if event.get(name) in (None, "") else event[name]
    if not isinstance(value, kind):
        raise ValueError(f"{name} is missing, or of the wrong type")
    return value


def _stop(number: int, _: object) -> NoReturn:
    raise SystemExit(f"The hook was stopped by {signal.Signals(number).name}.")  # which withdraws the request


def _give_up() -> None:
    try:
        os.write(2, b"Interlock blocked this call. The hook got no answer in time.\n")
    finally:
        os._exit(2)
