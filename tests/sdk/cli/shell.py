"""Running the real command in a folder of its own, as a user would."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import until

SCRIPTS = Path(sys.executable).parent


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
