"""Child processes. Each starts in an empty folder with a bare environment, so no config or proxy reaches it."""

import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
OUR_PYTHON = sys.executable
PEER_PYTHON = str(ROOT / ".peers/bench/bin/python")
LITELLM_PYTHON = str(ROOT / ".peers/bench-litellm/bin/python")
WORKFLOW_PYTHON = str(ROOT / ".peers/bench-workflows/bin/python")
TEMPORAL_PROGRAM = str(ROOT / ".peers/bench-temporal/bin/temporal")

#: Seconds that a child may take over a line, or a batch of calls may take.
PATIENCE = 300


def cpu_of(pid: int) -> float:
    """The clock of clock_getcpuclockid(3), which counts nanoseconds where /proc counts hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Child:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    @property
    def pid(self) -> int:
        return self._process.pid

    def cpu(self) -> float:
        """Seconds of user and system time so far, over all its threads and any workers."""
        return sum(map(cpu_of, self._family()))

    def memory(self, *, peak: bool = False) -> int:
        """Resident bytes, with any workers'. Socket buffers and the page cache are the kernel's, and are left out."""
        field = "VmHWM" if peak else "VmRSS"
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self._family()]
        return sum(int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 for status in statuses)

    def settle(self) -> None:
        """Wait for the work that it put off until after a reply, for five seconds at most."""
        for _ in range(100):
            before = self.cpu()
            time.sleep(0.05)
            if self.cpu() - before < 0.002:
                return

    def await_port(self, port: int) -> None:
        give_up = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < give_up:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.005)
        raise RuntimeError(f"{' '.join(self._process.args)} did not start.")

    def _family(self) -> list[int]:
        return [self.pid, *(each.pid for each in psutil.Process(self.pid).children(recursive=True))]

    def tell(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)

    def hear(self) -> str:
        ready, _, _ = select.select([self._process.stdout], [], [], PATIENCE)
        line = self._process.stdout.readline() if ready else ""
        if not line:
            raise RuntimeError(f"{' '.join(self._process.args)} {'stopped' if ready else 'is silent'}.")
        return line.strip()

    def address(self) -> str:
        """The URL in a server's first line."""
        return re.search(r"http://127\.0\.0\.1:\d+/", self.hear())[0]


@contextmanager
def running(
    *command: str,
    files: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    heard: bool = True,
    home: str | None = None,
) -> Iterator[Child]:
    """`files` are written in its folder first, which is new unless it has a `home`.

    Its output is dropped unless it is to be `heard`.
    """
    # PYTHONPATH is kept, so that another copy of anya2a can be measured.
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    with nullcontext(home) if home else tempfile.TemporaryDirectory(prefix="anya2a-bench-") as folder:
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text)
        env = {**(env or {}), "HOME": folder, "PYTHONPATH": os.pathsep.join([*paths, str(ROOT)])}
        output = subprocess.PIPE if heard else subprocess.DEVNULL
        with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, text=True) as process:
            try:
                yield Child(process)
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
