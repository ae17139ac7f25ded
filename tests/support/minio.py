"""MinIO, an S3 server, on loopback. ops/test installs it."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from obstore.store import S3Store

from tests.support.servers import unused_port
from tests.support.waiting import until

PROGRAM = shutil.which("minio", path=f"{Path(sys.prefix, 'minio', 'bin')}{os.pathsep}{os.environ['PATH']}")
BUCKET = "cold"


class Minio:
    """It can be killed and started again on the same port and data. `env` is what a client needs."""

    def __init__(self, folder):
        if PROGRAM is None and not os.environ.get("CI"):
            pytest.skip("ops/test found neither conda nor brew to install MinIO with")
        self.folder, self._address = Path(folder), f"127.0.0.1:{unused_port()}"
        (self.folder / "data" / BUCKET).mkdir(parents=True)
        self.env = {
            "AWS_ACCESS_KEY_ID": "interlock",
            "AWS_SECRET_ACCESS_KEY": "only-for-tests",
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
        }
        self.bucket = S3Store(BUCKET, config={name.lower(): value for name, value in self.env.items()})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        env = {"MINIO_ROOT_USER": "interlock", "MINIO_ROOT_PASSWORD": "only-for-tests", "HOME": str(self.folder)}
        env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "on", "PATH": os.environ["PATH"]}
        with (self.folder / "minio.log").open("w") as log:
            command = [PROGRAM, "server", self.folder / "data", "--address", self._address, "--quiet"]
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        until(self._answers, every=0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "minio.log").read_text()
        with contextlib.suppress(Exception):
            return self.bucket.list("none").collect() == []
