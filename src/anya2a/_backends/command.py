"""A program as an agent: the message on its stdin, and its stdout streamed back. No shell is involved."""

import codecs
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from anya2a._backends.process.child import CHUNK, Child, as_input, find_program
from anya2a._backends.process.variables import passed_on
from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.errors import Quoted
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.task import State

logger = logging.getLogger("anya2a")

#: Processes of one agent at a time. Further turns wait as `submitted`.
MAX_PROCESSES = 32


class CommandAgent(Agent):
    concurrency = MAX_PROCESSES

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        variables: Callable[[], Mapping[str, str]],
        description: str | None = None,
    ) -> None:
        self._command = list(command)
        self._cwd = cwd
        self._environment: Callable[[], dict[str, str]] = lambda: {**passed_on(variables()), **env}
        # The arguments stay out of the card, since they may hold a secret.
        self._card = simple_card(name, description or f"Runs {Path(command[0]).name} on the text that it is sent.")
        find_program(command[0], cwd, self._environment())

    async def card(self) -> Card:
        return self._card

    async def capabilities(self) -> Capabilities:
        return Capabilities(streaming=True, questions=False, durable_resume=False, cancel="firm")

    async def run(self, turn: Turn) -> None:
        stdin = as_input(turn.message).encode()
        await turn.status(State.WORKING)
        child = await Child.start(self._command, self._cwd, self._environment())
        try:
            child.stdin.write(stdin)  # Buffered, so a program that never reads cannot hold us up.
            child.stdin.close()
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while chunk := await child.stdout.read(CHUNK):
                await turn.write(decoder.decode(chunk))
            await turn.write(decoder.decode(b"", final=True))
            status = await child.status()
        finally:
            await child.end()
        if status:
            logger.warning("%s exited with %d. Its stderr ended: %r", self._command[0], status, Quoted(child.stderr))
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            await turn.status(State.FAILED, f"The command {how}.")
