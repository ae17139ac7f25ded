"""Which Lua scripts the tests run on fakeredis, whose Lua is not quite Redis's."""

import contextlib
import re
from unittest import mock

from interlock.broker.transport.script_runner import ScriptRunner
from tests import ROOT


@contextlib.contextmanager
def scripts_answered():
    """The scripts that fakeredis has run without an error so far."""
    answered, call = set(), ScriptRunner.call

    def noting(runner, script, *arguments):
        def note(reply):
            if not reply.cancelled() and reply.exception() is None:
                answered.add(script)

        reply = call(runner, script, *arguments)
        if runner.address.in_memory:
            reply.add_done_callback(note)
        return reply

    with mock.patch.object(ScriptRunner, "call", noting):
        yield answered


def scripts_claimed():
    """Those that an `also_in_memory` mark names. Read from the files, since a process may collect only some tests."""
    source = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    marks = re.findall(r"^@pytest\.mark\.also_in_memory\(([^)]*)\)", source, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(marks)))
