"""A coding CLI as an agent. A context is one of the CLI's conversations, which the CLI keeps on this host."""

import logging
import socket

from anya2a._backends.coding.acp import AcpSession
from anya2a._backends.coding.claude import ClaudeSession
from anya2a._backends.coding.clis import CLAUDE, recognise
from anya2a._backends.coding.exchange import CliFailed, Exchange
from anya2a._backends.coding.pool import Pool
from anya2a._backends.coding.session import Session
from anya2a._backends.coding.settings import ClaudeProvider, CodingProvider
from anya2a._backends.process.child import Child, as_input, find_program
from anya2a._model import origin
from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.errors import UsageError
from anya2a._model.interfaces import Agent, BackendTurn
from anya2a._model.limits import MIB
from anya2a._model.settings import Place
from anya2a._model.task import State

logger = logging.getLogger("anya2a")

#: A line holds a tool's whole input or result.
_LONGEST_LINE = 64 * MIB


class CodingAgent(Agent):
    def __init__(self, provider: CodingProvider, place: Place) -> None:
        self._provider, self._place = provider, place
        self._cli = cli = CLAUDE if isinstance(provider, ClaudeProvider) else recognise(provider.command)
        self._cwd = place.path(provider.cwd)
        self._asks = provider.permissions != "allow"
        self._pool = Pool(provider.concurrency, provider.idle)
        advice = f"To get {cli.title}, run: npm install -g {cli.package}" if cli.package else ""
        find_program(provider.command[0], self._cwd, self._environment(), advice)
        if not cli.package and provider.permissions == "read-only":
            raise UsageError(f'anya2a cannot make {cli.title} ask before it acts, so it cannot be "read-only".')
        if not cli.package and self._asks:
            logger.warning("%s: only its own settings decide what %s asks permission for.", provider.name, cli.title)

    async def card(self) -> Card:
        usual = f"{self._cli.title}, a coding agent. It answers questions about its working folder, and works in it."
        return simple_card(self._provider.name, self._provider.description or usual)

    async def capabilities(self) -> Capabilities:
        asks = self._provider.permissions == "ask"
        return Capabilities(
            streaming=True,
            questions=asks,
            durable_resume=False,
            cancel="firm",
            tool_calls=True,
            approvals=asks,
            usage=bool(self._cli.package),
        )

    async def close(self) -> None:
        await self._pool.close()

    async def run(self, turn: BackendTurn) -> None:
        text, host = as_input(turn.message), socket.gethostname()
        if not text.strip():
            return await turn.status(State.REJECTED, "Refused: the message is empty.")
        depth, saved = origin.current().depth, turn.context_saved
        if saved.get("host", host) != host:
            why = f"This conversation cannot go on here: {self._cli.title} keeps it on another host."
            return await turn.status(State.FAILED, f"{why} Send the message there, or start a new context.")
        # A process is used again only if no other process has had a turn since, and its depth is still right.
        async with self._pool.take(turn.conversation, (saved.get("task"), depth)) as kept:
            session = kept or await self._start(saved.get("session"))
            exchange = Exchange(turn, self._cli.title, self._provider, session.child.exited)
            try:
                await turn.status(State.WORKING)
                await exchange.remember(host=host, task=turn.task_id)
                # The CLIs take a message that begins with / or $ as a command, even after spaces.
                await session.prompt(text if text[0].isalnum() else f"The message is:\n{text}", exchange)
                await exchange.end()
            except BaseException as error:
                await session.child.end()
                if not isinstance(error, CliFailed):
                    raise
                if stderr := session.child.stderr:
                    turn.cause = f"{self._cli.title} {error} Its stderr ended:\n{stderr}"
                await exchange.end(error)
            else:
                self._pool.keep(turn.conversation, (turn.task_id, depth), session)

    async def _start(self, resumed: str | None) -> Session:
        cli = self._cli
        command = [*self._provider.command, *cli.arguments, *(cli.asking_arguments if self._asks else ())]
        if cli is CLAUDE and resumed:
            command.append(f"--resume={resumed}")
        child = await Child.start(command, self._cwd, self._environment(), _LONGEST_LINE)
        return (ClaudeSession if cli is CLAUDE else AcpSession)(cli, child, str(self._cwd.resolve()), resumed)

    def _environment(self) -> dict[str, str]:
        return self._cli.environment(self._cwd, self._place, self._provider.env, self._asks)
