"""Real processes for tests: the `anya2a` command, and servers that it or a peer runs."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ANYA2A = [sys.executable, "-m", "anya2a"]


def missing(what):
    """Skip a test that lacks a program or data. In CI, nothing may be missing."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"missing in CI: {what}")
    pytest.skip(what)


def scratch_env(home, **extra):
    """An environment with none of the user's settings, proxies or credentials."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1", **extra}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=30, what="the condition"):
    """The first true value that `check` returns."""
    give_up = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < give_up, f"{what} did not come about in {seconds} s"
        time.sleep(0.02)
    return value


class Server:
    """A child process that prints `listening on http://127.0.0.1:PORT` and a newline once it does."""

    def __init__(self, command, home, env=None, cwd=None):
        self.command, self.cwd = [str(word) for word in command], cwd or home
        self.env = scratch_env(home, **(env or {}))
        self._log = Path(tempfile.mkdtemp(dir=home)) / "output.log"
        self.start()

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self.url = eventually(self._address, 90, f"the start of {self.command}")
        except BaseException:
            self.kill()
            raise

    def _address(self):
        assert self.process.poll() is None, f"{self.command} exited:\n{self.output}"
        found = re.search(r"listening on (https?://127\.0\.0\.1:\d+)\D", self.output)
        return found and found[1] + "/"

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(20)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.kill()


class Gateway(Server):
    """`anya2a serve`. After `kill` or `stop`, `start` brings it back on the same port and database."""

    def __init__(self, home, *arguments, env=None):
        self.db = Path(home) / "gateway.db"
        super().__init__([*ANYA2A, "serve", *arguments, "--db", self.db, "--port", "0"], home, env)
        self.command[-1] = self.url.rstrip("/").rpartition(":")[2]

    def base(self, name):
        return f"{self.url}api/a2a/{name}/"


def run_cli(home, *arguments, stdin=b"", env=None):
    """Run `anya2a` to its end. `stdout` and `stderr` are text."""
    command = [*ANYA2A, *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, cwd=home, env=scratch_env(home, **(env or {})), timeout=120
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def children(pid):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True).stdout
    rows = map(str.split, listing.splitlines())
    return {int(child) for child, parent, state in rows if int(parent) == pid and state[0] != "Z"}


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and state[0] != "Z"


def end(pid):
    if alive(pid):
        os.kill(pid, signal.SIGKILL)
