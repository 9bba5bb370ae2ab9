"""A CLI's process, holding one conversation. Both protocols put one JSON object on each line."""

import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from anya2a._backends.coding.clis import Cli
from anya2a._backends.coding.exchange import CliFailed, Exchange
from anya2a._backends.process.child import Child
from anya2a._model import exact
from anya2a._model.errors import Quoted

logger = logging.getLogger("anya2a")


class Session(ABC):
    def __init__(self, cli: Cli, child: Child, cwd: str, resumed: str | None) -> None:
        self.cli = cli
        self.child = child
        self.cwd = cwd
        #: The CLI's id for the conversation.
        self.id = resumed

    @abstractmethod
    async def prompt(self, text: str, exchange: Exchange) -> None:
        """Run a turn to its end, or raise CliFailed."""

    def send(self, message: dict[str, Any]) -> None:
        if not self.child.stdin.is_closing():  # Otherwise it is gone, and `receive` says so.
            self.child.stdin.write(exact.dumps(message) + b"\n")

    async def receive(self) -> dict[str, Any]:
        try:
            while line := await self.child.stdout.readline():
                with suppress(ValueError):  # Some print notices between their messages.
                    if isinstance(message := exact.loads(line), dict):
                        return message
        except ValueError:
            raise CliFailed("wrote a message that is too large.") from None
        await self.child.end()
        logger.warning("%s stopped. Its stderr ended: %r", self.cli.title, Quoted(self.child.stderr))
        raise CliFailed("stopped before it finished. The details went to the stderr of the process that runs it.")

    def logged_out(self) -> CliFailed:
        return CliFailed(f"is not logged in. {self.cli.login}, on the machine that runs it.")

    def conversation_lost(self) -> CliFailed:
        return CliFailed("no longer has this conversation. Start a new context.")
