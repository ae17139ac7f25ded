"""Samples drivers and workers with py-spy while the clock runs."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import BenchError
from .processes import Child


@contextmanager
def profiled(children: Sequence[Child], prefix: Path) -> Iterator[None]:
    """Writes PREFIX-worker-1.txt and so on as folded stacks, which speedscope and flamegraph.pl read."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    spy = [str(Path(sys.executable).with_name("py-spy")), "record", "--format=raw", "--rate=200", "--gil"]
    samplers = []
    for child in children:
        output = Path(f"{prefix}-{child.name}.txt")
        output.unlink(missing_ok=True)
        command = [*spy, "--nonblocking", "--subprocesses", f"--pid={child.process.pid}", f"--output={output}"]
        samplers.append((output, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)))
    try:
        yield
    finally:
        for _, sampler in samplers:
            sampler.send_signal(signal.SIGINT)
        complaints = {output: sampler.communicate()[1] for output, sampler in samplers}
    for output, complaint in complaints.items():
        if not output.exists():
            raise BenchError(f"py-spy wrote no profile (it needs the right to ptrace): {complaint.decode().strip()}")
