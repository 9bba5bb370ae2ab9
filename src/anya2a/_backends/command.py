"""A program as an agent: the message on its stdin, and its stdout streamed back. No shell is involved."""

import asyncio
import codecs
import logging
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.content import FilePart, Message, TextPart, data_as_text
from anya2a._model.errors import AgentError, Code, UsageError
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.task import State

logger = logging.getLogger("anya2a")

#: Processes of one agent at a time. Further turns wait as `submitted`.
MAX_PROCESSES = 32
_CHUNK = 64 * 1024
_STDERR_KEPT = 4096
_TERM_SECONDS = 2.0


class CommandAgent(Agent):
    def __init__(
        self, name: str, command: Sequence[str], cwd: Path, env: Mapping[str, str], description: str | None = None
    ) -> None:
        self._command = list(command)
        self._cwd = cwd
        self._env = env
        self._slots = asyncio.Semaphore(MAX_PROCESSES)
        # The arguments stay out of the card, since they may hold a secret.
        self._card = simple_card(name, description or f"Runs {Path(command[0]).name} on the text that it is sent.")
        self._check()

    async def card(self) -> Card:
        return self._card

    def _check(self) -> None:
        program = self._command[0]
        path = {**os.environ, **self._env}.get("PATH")
        if not self._cwd.is_dir():
            raise UsageError(f"Cannot run {program}: there is no folder {self._cwd}.")
        if not shutil.which(self._cwd / program if os.path.dirname(program) else program, path=path):
            raise UsageError(f"Cannot run {program}: it is not installed, or not executable.")

    async def capabilities(self) -> Capabilities:
        return Capabilities(streaming=True, questions=False, durable_resume=False, cancel="firm")

    async def run(self, turn: Turn) -> None:
        stdin = _stdin(turn.message)
        async with self._slots:
            await turn.status(State.WORKING)
            process = await self._spawn()
            assert process.stdin and process.stdout and process.stderr
            process.stdin.write(stdin)  # Buffered, so a program that never reads cannot hold us up.
            process.stdin.close()
            stderr = asyncio.create_task(_tail(process.stderr), name="anya2a-stderr")
            try:
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                while chunk := await process.stdout.read(_CHUNK):
                    await turn.write(decoder.decode(chunk))
                await turn.write(decoder.decode(b"", final=True))
                if status := await process.wait():
                    logger.warning("%s exited with %d. Its stderr ended: %r", self._command[0], status, await stderr)
                    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
                    await turn.status(State.FAILED, f"The command {how}.")
            finally:
                stderr.cancel()
                await _end(process)

    async def _spawn(self) -> asyncio.subprocess.Process:
        pipe = asyncio.subprocess.PIPE
        try:
            return await asyncio.create_subprocess_exec(
                *self._command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=self._cwd,
                env={**os.environ, **self._env},
                start_new_session=True,  # So that its children can be ended with it.
            )
        except OSError as error:
            raise UsageError(f"Cannot run {self._command[0]}: {error}") from error


def _stdin(message: Message) -> bytes:
    if any(isinstance(part, FilePart) for part in message.parts):
        raise AgentError("This agent takes text and data, not files.", code=Code.CONTENT_TYPE_NOT_SUPPORTED)
    return "\n".join(
        part.text if isinstance(part, TextPart) else data_as_text([part]) for part in message.parts
    ).encode()


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(_CHUNK):
        kept = (kept + chunk)[-_STDERR_KEPT:]
    return kept.decode(errors="replace")


async def _end(process: asyncio.subprocess.Process) -> None:
    """End the program and whatever it started, politely at first."""
    try:
        if process.returncode is None:
            _signal(process, kill=False)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _TERM_SECONDS)
    finally:
        _signal(process, kill=True)


def _signal(process: asyncio.subprocess.Process, *, kill: bool) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL if kill else signal.SIGTERM)
