"""`Toolset`: from what a user names to tools."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from typing import Self, Unpack

from anya2a._api.connection import Connection
from anya2a._model.card import Card
from anya2a._model.errors import Error, UsageError
from anya2a._tools.toolbox import Toolbox
from anya2a._wiring.agents import listed_agents
from anya2a._wiring.backends import load_config
from anya2a._wiring.connect import Settings, connect
from anya2a._wiring.targets import Target

logger = logging.getLogger("anya2a")


class Toolset(Toolbox):
    """Each skill of some agents as a tool for a language model. Use it in `async with`.

    An agent is anything that `connect` takes, reached with `settings`, or a connection. With none, the config's
    agents are used. Connections that were already open are left open.
    """

    def __init__(
        self, *agents: Target | Connection, allowed_tools: Collection[str] | None = None, **settings: Unpack[Settings]
    ) -> None:
        if not all(isinstance(agent, str | Mapping | Connection) or callable(agent) for agent in agents):
            raise UsageError("Give each agent as its own argument: a URL, an id, a provider or a connection.")
        super().__init__(allowed_tools)
        self._agents = agents
        self._settings = settings
        self._stack = AsyncExitStack()
        #: Why each agent that has no tools could not be discovered.
        self.errors: dict[str, Error] = {}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            connections: dict[str, Connection] = {}
            for agent in self._agents or await self._configured():
                connection = agent if isinstance(agent, Connection) else connect(agent, **self._settings)
                if not connection.is_open:
                    stack.push_async_callback(connection.aclose)
                key = connection.label
                while key in connections:  # The same agent, reached in two ways.
                    key += "'"
                connections[key] = connection
            found = await asyncio.gather(*(self._card(key, connection) for key, connection in connections.items()))
            cards = {key: card for key, card in zip(connections, found, strict=True) if card}
            mistakes = [error for error in self.errors.values() if isinstance(error, UsageError) and self._agents]
            if mistakes or (self.errors and not cards):
                raise [*mistakes, *self.errors.values()][0]
            for key, error in self.errors.items():
                logger.warning("%s has no tools: %s", key, error)
            self.fill(connections, cards)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self._stack.aclose()

    async def _configured(self) -> list[str]:
        async with listed_agents(load_config(self._settings.get("config"))) as directory:
            self.errors |= directory.errors()
            return directory.ids()

    async def _card(self, key: str, connection: Connection) -> Card | None:
        try:
            return await connection.card()
        except Error as error:
            self.errors[key] = error
            return None
