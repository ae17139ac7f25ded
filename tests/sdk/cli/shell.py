"""Running the command in a folder of its own, as a user would."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from typer.testing import CliRunner

from interlock.cli.main import main
from interlock.cli.output.printing import console
from tests.support.waiting import until

SCRIPTS = Path(sys.executable).parent
SERVING = ("worker", "dev", "serve", "slack")


def interlock(*arguments, stdin=""):
    """Runs the command in this process, and gives what `subprocess.run` would."""
    log = logging.getLogger("interlock")
    level, width, console.width = log.level, console.width, 200
    try:
        with (
            mock.patch.object(sys, "argv", ["interlock", *arguments]),
            mock.patch.object(log, "handlers", list(log.handlers)),
            CliRunner().isolation(input=stdin) as (stdout, stderr, _),
        ):
            with pytest.raises(SystemExit) as ended:
                main()
            sys.stdout.flush()
            sys.stderr.flush()
            return subprocess.CompletedProcess(
                arguments, ended.value.code, *(each.getvalue().decode() for each in (stdout, stderr))
            )
    finally:
        log.setLevel(level)
        console.width = width


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def error_line(done):
    assert done.returncode == 1, done.stdout + done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    return line


class Service:
    """A long-running command, with its output in a file."""

    def __init__(self, command, log, **options):
        self._log = log
        self._seen = set()
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        until(lambda: self.output.count(text) >= times or self.process.poll() is not None, timeout=40)
        assert self.output.count(text) >= times, self.output
        self.children()
        return self

    def children(self):
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                found = psutil.Process(self.process.pid).children(recursive=True)
                self._seen.update(found)
                return found
        return []

    def stop(self):
        self.process.terminate()
        return self.process.wait(40)

    def kill(self):
        self.children()
        self.process.kill()
        self.process.wait()
        for child in self._seen:
            with suppress(psutil.NoSuchProcess):
                child.kill()


class Shell:
    def __init__(self, folder):
        self.folder = folder
        shutil.copy(Path(__file__).with_name("shop.py"), folder)
        ours = ("INTERLOCK_", "REDIS_", "OPENAI_", "FORCE_COLOR", "COLUMNS")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env |= {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(folder), "LOGNAME": "olive"}
        # Without cached bytecode each command would spend most of its time compiling its libraries.
        if self.env.pop("PYTHONDONTWRITEBYTECODE", None):
            self.env["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")
        self._services = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self._services:
            service.kill()

    def __call__(self, *arguments, stdin="", **env):
        """In this process, unless the command takes its process over."""
        run = self.in_a_process if arguments[0] in SERVING else self.here
        return run(*arguments, stdin=stdin, **env)

    def here(self, *arguments, stdin="", **env):
        with (
            chdir(self.folder),
            mock.patch.dict(os.environ, self.env | env, clear=True),
            mock.patch.object(tempfile, "tempdir", None),
        ):
            return interlock(*arguments, stdin=stdin)

    def in_a_process(self, *arguments, stdin="", **env):
        command = [SCRIPTS / "interlock", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.env | env, input=stdin, capture_output=True, text=True, timeout=60
        )

    def json(self, *arguments, status=0, **options):
        done = self(*arguments, "--json", **options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def pause(self, agent, message, *arguments):
        """Starts a run that needs a person, and gives its request."""
        return self.json("run", agent, message, *arguments, status=3)["interrupt"]["pendings"][0]

    def start(self, *arguments, program="interlock", **env):
        log = self.folder / f"service-{len(self._services)}.log"
        self._services.append(Service([SCRIPTS / program, *arguments], log, cwd=self.folder, env=self.env | env))
        return self._services[-1]

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""
