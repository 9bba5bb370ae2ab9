"""A program as an agent: the message on its stdin, and its stdout streamed back. No shell is involved."""

import codecs
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from anya2a._backends.process.child import CHUNK, Child, as_input, find_program
from anya2a._backends.process.variables import passed_on
from anya2a._model.card import Card, simple_card
from anya2a._model.errors import Quoted
from anya2a._model.interfaces import Agent, BackendTurn, Traits
from anya2a._model.settings import Place, Provider
from anya2a._model.task import State

logger = logging.getLogger("anya2a")


class CommandProvider(Provider, frozen=True, kw_only=True, tag="command"):
    #: Further turns wait as `submitted`, so that a burst of messages cannot fill the machine with processes.
    traits = Traits(concurrency=32)
    runs_programs = True

    command: Annotated[list[str], Meta(min_length=1)]
    cwd: str = "."
    env: dict[str, str] = {}
    description: str | None = None

    def definition(self, folder: Path) -> list[object]:
        return ["command", self.command, str(folder / self.cwd)]


class CommandAgent(Agent):
    def __init__(self, provider: CommandProvider, place: Place) -> None:
        self._command = provider.command
        self._cwd = place.path(provider.cwd)
        self._environment: Callable[[], dict[str, str]] = lambda: passed_on(place.variables()) | provider.env
        # The arguments stay out of the card, since they may hold a secret.
        usual = f"Runs {Path(self._command[0]).name} on the text that it is sent."
        self._card = simple_card(provider.name, provider.description or usual)
        find_program(self._command[0], self._cwd, self._environment())

    async def card(self) -> Card:
        return self._card

    async def run(self, turn: BackendTurn) -> None:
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
            line = "%s exited with %d. Its stderr ended: %r (agent %s, task %s)"
            logger.warning(line, self._command[0], status, Quoted(child.stderr), self._card.name, turn.task_id)
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            turn.cause = f"The command {how}. Its stderr ended:\n{child.stderr}"
            await turn.status(State.FAILED, f"The command {how}.")
