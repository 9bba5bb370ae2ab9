"""An agent that is built when first used, and again at each use until that works."""

from collections.abc import Callable, Coroutine
from typing import Any

from anya2a._model.card import Capabilities, Card
from anya2a._model.errors import Error, Undelivered
from anya2a._model.interfaces import Agent, Turn


class DeferredAgent(Agent):
    def __init__(self, build: Callable[[], Agent], **traits: bool | int) -> None:
        """`traits` are the attributes of `Agent` that a hub reads before it runs a turn."""
        self._build = build
        self._agent: Agent | None = None
        vars(self).update(traits)

    def prepare(self) -> Agent:
        if self._agent is None:
            self._agent = self._build()
        return self._agent

    async def card(self) -> Card:
        return await self.prepare().card()

    async def capabilities(self) -> Capabilities:
        return await self.prepare().capabilities()

    def run(self, turn: Turn) -> Coroutine[Any, Any, None]:
        try:
            return self.prepare().run(turn)
        except Error as error:
            raise Undelivered(error) from error

    async def resume(self, turn: Turn) -> None:
        await self.prepare().resume(turn)

    async def cancel(self, turn: Turn) -> str | None:
        return await self.prepare().cancel(turn)

    async def close(self) -> None:
        if self._agent is not None:
            await self._agent.close()
