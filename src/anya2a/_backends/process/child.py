"""A program that we run, under a keeper. Neither it nor anything that it starts outlives `end`, or this process.

Windows has no keeper, so there `end` kills only the program itself.
"""

import asyncio
import marshal
import os
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from anya2a._model import origin
from anya2a._model.content import FilePart, Message, TextPart, data_as_text
from anya2a._model.errors import AgentError, Code, UsageError

#: What a pipe holds on Linux.
CHUNK = 64 * 1024
#: Enough for a stack trace, and little enough for a line of the log.
_STDERR_KEPT = 4096
_KEEPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")))
#: Seconds to wait for a tree to end. The keeper kills it after 2.
_END_WAIT = 5


def find_program(program: str, cwd: Path, env: Mapping[str, str], advice: str = "") -> str:
    if not cwd.is_dir():
        raise UsageError(f"Cannot run {program}: there is no folder {cwd}.")
    if not (path := shutil.which(cwd / program if os.path.dirname(program) else program, path=env.get("PATH"))):
        raise UsageError(f"Cannot run {program}: it is not installed, or not executable. {advice}".strip())
    return os.path.abspath(path)


def as_input(message: Message) -> str:
    """The message for a program's stdin: a part to a line, with data as JSON."""
    if any(isinstance(part, FilePart) for part in message.parts):
        raise AgentError("This agent takes text and data, not files.", code=Code.CONTENT_TYPE_NOT_SUPPORTED)
    return "\n".join(part.text if isinstance(part, TextPart) else data_as_text([part]) for part in message.parts)


class Child:
    def __init__(self, name: str, process: asyncio.subprocess.Process, control: socket.socket) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._name = name
        self._process = process
        self._control = control
        self._stderr = b""
        self._reading_stderr = asyncio.create_task(self._read_stderr(process.stderr), name="anya2a-stderr")
        self.stdin, self.stdout = process.stdin, process.stdout
        #: Its exit status, or why it could not be started. `end` ends both tasks.
        self.exited = asyncio.create_task(self._wait(), name="anya2a-child")

    @classmethod
    async def start(cls, command: Sequence[str], cwd: Path, env: Mapping[str, str], line_limit: int = CHUNK) -> "Child":
        path, pipe = find_program(command[0], cwd, env), asyncio.subprocess.PIPE
        env = {**env, origin.DEPTH_VARIABLE: str(origin.current().depth)}
        options: dict[str, Any] = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "cwd": cwd, "limit": line_limit}
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                if sys.platform == "win32":
                    process = await asyncio.create_subprocess_exec(path, *command[1:], env=env, **options)
                else:
                    # In a session of its own, so that no signal meant for us reaches it first.
                    options |= {"env": env, "pass_fds": [theirs.fileno()], "start_new_session": True}
                    process = await asyncio.create_subprocess_exec(*_KEEPER, str(theirs.fileno()), **options)
                    ours.setblocking(False)
                    # The variables again, because Python adds to those that it is started with.
                    await asyncio.get_running_loop().sock_sendall(ours, marshal.dumps((path, [*command], {**env})))
        except BaseException as error:
            ours.close()
            if isinstance(error, OSError | ValueError):
                raise UsageError(f"Cannot run {command[0]}: {error}") from error
            raise
        return cls(command[0], process, ours)

    async def status(self) -> int:
        """The program's exit status, once it has one. A signal gives its number, negated."""
        if isinstance(status := await asyncio.shield(self.exited), str):
            raise UsageError(f"Cannot run {self._name}: {status}.")
        return status

    @property
    def stderr(self) -> str:
        """The last of it. It is whole after `end`."""
        return self._stderr.decode(errors="replace")

    async def end(self) -> None:
        """End the program and whatever it started, politely at first. No one else may be reading `stdout`."""
        try:
            with suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    self._control.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                async with asyncio.timeout(_END_WAIT):
                    while await self.stdout.read(CHUNK):
                        pass
                    await asyncio.wait([self._reading_stderr, self.exited])
                    await self._process.wait()
        finally:
            self.stdin.close()
            self._reading_stderr.cancel()
            self.exited.cancel()
            self.exited.add_done_callback(lambda _: self._control.close())

    async def _wait(self) -> int | str:
        reported = ""
        if sys.platform != "win32":
            with suppress(OSError):
                reported = (await asyncio.get_running_loop().sock_recv(self._control, 1024)).decode().strip()
        return int(reported) if reported.lstrip("-").isdigit() else reported or await self._process.wait()

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(CHUNK):
            self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]
