"""Runs the examples of a page of the manual as a reader would, and compares what they print with what the page shows.

A code block is a file if the paragraph before it ends with its name and a colon, as in "Save this as `app.py`:".
A `console` block is a transcript. Its lines that begin with `$ ` are typed, in order, into one shell for the page,
and the lines after each are all that it prints, on stdout and stderr together.

- `…` in the output stands for any part of a line, and alone on a line for any number of lines.
- A run of spaces equals any other, so tables need not line up.
- A UUID in the output stands for the one that is really printed, there and in later commands.
- A command that ends with `&` is a server. The page does not show its output, and goes on once its port is open.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.deployments import program
from tests.support.processes import eventually, free_port, scratch_env

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: The ports on which the manual's servers listen. Each is replaced by a free one.
_PORTS = ("3008", "4001", "4002", "5678", "8000", "9999")
#: All that an example can run besides the environment's own, so that a coding CLI of the user's is out of reach.
_PROGRAMS = ("cat", "chmod", "echo", "grep", "tr", "wc")
_END = "-- end of the command --"


class Block(NamedTuple):
    language: str
    text: str
    #: The name that it is saved as.
    file: str | None


def blocks(text):
    found = re.findall(r"(?ms)(?:`([\w./~-]+)`:\n\n)?^```(\w+)\n(.*?)^```$", text)
    return [Block(language, body, name if "." in name else None) for name, language, body in found]


def section(text, heading):
    """What stands under a heading of the second level."""
    return re.search(rf"(?ms)^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", text)[1]


def commands(transcript):
    """Each command, which a backslash continues, with the output that is shown for it."""
    assert transcript.startswith("$ "), transcript
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript)


def compare(shown, printed):
    """The real UUID for each that is shown, or None if this is not what was printed."""
    shown, printed = (re.sub(r"(?m) +$", "", re.sub(" +", " ", text)).strip() + "\n" for text in (shown, printed))
    wildcards = {"…\n": r"(?:.*\n)*?", "…": ".*"}
    pattern = "".join(
        f"({_UUID})" if re.fullmatch(_UUID, piece) else wildcards.get(piece, re.escape(piece))
        for piece in re.split(rf"(?m)({_UUID}|^…\n|…)", shown)
    )
    found = re.fullmatch(pattern, printed)
    return found and dict(zip(re.findall(_UUID, shown), found.groups(), strict=True))


class Shell:
    """A reader's terminal, in an empty folder. `stand_ins` maps addresses that a page names to those of the test."""

    def __init__(self, home, stand_ins=None, programs=(), path=(), **env):
        self.folder, self.bin, self._home = home / "work", home / "bin", home
        self.folder.mkdir(), self.bin.mkdir()
        for name in (*_PROGRAMS, *programs):
            (self.bin / name).symlink_to(program(name))
        self._real = {**{port: str(free_port()) for port in _PORTS}, **(stand_ins or {})}
        folders = os.pathsep.join(map(str, [*path, self.bin, Path(sys.executable).parent]))
        self._process = subprocess.Popen(
            [shutil.which("bash"), "--norc"],
            cwd=self.folder,
            env=scratch_env(home, PATH=folders, **env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # The shell's own, where it reports a job that was killed.
            encoding="utf-8",
            start_new_session=True,
        )

    def follow(self, text):
        """Do all that this part of the manual says."""
        for block in blocks(text):
            if block.file:
                self.save(block)
            elif block.language == "console":
                for command, shown in commands(block.text):
                    self._check(command, shown)

    def save(self, block):
        path = self._home / block.file[2:] if block.file.startswith("~/") else self.folder / block.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._as_real(block.text), "utf-8")

    def _run(self, command):
        command = self._as_real(command)
        if command.startswith(("kill -9", "anya2a audit")):
            # A reader is this slow. By then refusals are stored, and a durable function is suspended, so that its
            # successor waits for no lease.
            time.sleep(1)
        if command.endswith("&"):
            return self._serve(command[:-1])
        return self._type(f"{{ {command}\n}} </dev/null 2>&1")

    def _check(self, command, shown):
        printed = self._run(command)
        for port in _PORTS:
            printed = printed.replace(f":{self._real[port]}", f":{port}")
        ids = compare(shown, printed)
        assert ids is not None, f"$ {command}\n--- The page shows:\n{shown}--- It printed:\n{printed}"
        for sample, real in ids.items():
            assert self._real.setdefault(sample, real) == real, f"$ {command}\n{sample} was another id before"

    def _as_real(self, text):
        return re.sub("|".join(rf"\b{re.escape(each)}\b" for each in self._real), lambda m: self._real[m[0]], text)

    def _type(self, line):
        print(f"{line}\nprintf '\\n%s\\n' '{_END}'", file=self._process.stdin, flush=True)
        lines = []
        while (said := self._process.stdout.readline()) != f"{_END}\n":
            assert said, f"the shell ended at {line}"
            lines.append(said)
        return "".join(lines)

    def _serve(self, command):
        if "anya2a serve" in command and "--port" not in command:
            command += f"--port {self._real['3008']}"
        port = int(named[1] if (named := re.search(r"--port (\d+)", command)) else self._real["5678"])
        output = self._home / f"server-{len(list(self._home.glob('server-*'))) + 1}.txt"
        eventually(lambda: not _is_open(port), what=f"the end of the last server on {port}")
        pid = int(self._type(f"{command} </dev/null >{output} 2>&1 &\necho $!"))

        def is_up():
            assert self._type(f"kill -0 {pid} && echo alive").strip(), f"$ {command}\n{output.read_text()}"
            return _is_open(port) and ("anya2a serve" not in command or "listening on" in output.read_text())

        eventually(is_up, 90, f"the start of {command}")
        return ""

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        with self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
