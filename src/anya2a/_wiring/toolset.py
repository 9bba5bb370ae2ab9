"""`Toolset`: from what a user names to tools."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self, Unpack

from anya2a._api.connection import Connection
from anya2a._api.loop import BackgroundLoop
from anya2a._backends.frameworks.kinds import is_agent
from anya2a._model.card import Card
from anya2a._model.errors import Error, UsageError
from anya2a._tools import forms
from anya2a._tools.toolbox import Toolbox
from anya2a._wiring.agents import listed_agents
from anya2a._wiring.backends import load_config
from anya2a._wiring.connect import Settings, connect
from anya2a._wiring.targets import Target
from anya2a._wiring.words import remote_at

logger = logging.getLogger("anya2a")


class Toolset(Toolbox):
    """Each skill of some agents as a tool for a language model. Use it in `async with`.

    An agent is anything that `connect` takes, reached with `settings`, or a connection. With none, the config's
    agents are used. Connections that were already open are left open.
    """

    def __init__(
        self, *agents: Target | Connection, allowed_tools: Collection[str] | None = None, **settings: Unpack[Settings]
    ) -> None:
        if not all(isinstance(agent, str | Mapping | Connection) or is_agent(agent) for agent in agents):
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

    def langchain_tools(self) -> list[Any]:
        """The tools for LangGraph or LangChain."""
        return self._in_form(forms.for_langchain)

    def openai_agents_tools(self) -> list[Any]:
        """The tools for an `Agent` of OpenAI Agents."""
        return self._in_form(forms.for_openai_agents)

    def pydantic_ai_tools(self) -> list[Any]:
        """The tools for an `Agent` of Pydantic AI."""
        return self._in_form(forms.for_pydantic_ai)

    def _in_form(self, form: Callable[..., Any]) -> list[Any]:
        async def call(name: str, arguments: Any) -> str:
            return (await self.call(name, arguments)).text

        if self._tools is None:
            self._discover()
        tools = [each["function"] for each in self.definitions("openai")]
        return [form(partial(call, tool["name"]), **tool) for tool in tools]

    def _discover(self) -> None:
        """For a module that is being imported. No connection stays open, since a turn's calls need none."""
        if not self._agents or any(_is_bound(agent) for agent in self._agents):
            raise UsageError("Outside `async with`, give a toolset URLs, providers or functions, and no ids.")
        loop = BackgroundLoop(self._stack.aclose)
        try:
            loop.run(self.__aenter__())
            loop.run(self.__aexit__())
        finally:
            loop.stop()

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


def _is_bound(agent: Target | Connection) -> bool:
    """A connection belongs to its own loop, and an id may lead to the module that is being imported."""
    return isinstance(agent, Connection) or (isinstance(agent, str) and not remote_at(agent))
