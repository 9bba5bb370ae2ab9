"""Child processes. Each starts in an empty folder with a bare environment, so no config or proxy reaches it."""

import os
import re
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
OUR_PYTHON = sys.executable
PEER_PYTHON = str(ROOT / ".peers/bench/bin/python")

#: Seconds that a child may take over a line, or a batch of calls may take.
PATIENCE = 120


class Child:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def cpu(self) -> float:
        """Seconds of user and system time so far, over all its threads and any workers."""
        parent = psutil.Process(self._process.pid)
        times = [process.cpu_times() for process in (parent, *parent.children(recursive=True))]
        return sum(each.user + each.system for each in times)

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
def running(*command: str) -> Iterator[Child]:
    # PYTHONPATH is kept, so that another copy of anya2a can be measured.
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    with tempfile.TemporaryDirectory(prefix="anya2a-bench-") as folder:
        env = {"HOME": folder, "PYTHONPATH": os.pathsep.join([*paths, str(ROOT)])}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                yield Child(process)
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
