"""The skills of some open connections, as tools that can be described and called."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from anya2a._api.connection import Connection
from anya2a._model.card import Card
from anya2a._model.errors import UsageError
from anya2a._model.filters import unmatched
from anya2a._tools.calling import call_tool
from anya2a._tools.results import ToolResult
from anya2a._tools.skills import Tool, definitions, tools_of

logger = logging.getLogger("anya2a.filters")


class Toolbox:
    def __init__(self, allowed_tools: Collection[str] | None) -> None:
        if isinstance(allowed_tools, str):
            raise UsageError("allowed_tools must be a list of names.")
        self._allowed = None if allowed_tools is None else frozenset(allowed_tools)
        self._connections: dict[str, Connection] = {}
        self._tools: dict[str, Tool] | None = None
        #: Each conversation's context with each agent.
        self._contexts: dict[tuple[str | None, str], str] = {}

    def fill(self, connections: Mapping[str, Connection], cards: Mapping[str, Card]) -> None:
        self._connections = dict(connections)
        offered = tools_of(cards)
        self._tools = {name: tool for name, tool in offered.items() if self._allowed is None or name in self._allowed}
        if problem := unmatched("tool", self._allowed or (), offered):
            logger.warning("allowed_tools: %s", problem)

    def definitions(self, format: str = "openai") -> list[dict[str, Any]]:
        """What goes in the `tools` of a request to the "openai", "anthropic" or "gemini" API."""
        return definitions(self._ready().values(), format)

    async def call(
        self, name: str, arguments: str | Mapping[str, Any] | None, *, conversation: str | None = None
    ) -> ToolResult:
        """Run a tool. A mistake, a failure or a question is a result for the model, not an exception.

        Calls that give the same `conversation` continue one context with each agent.
        """
        tools = self._ready()
        if name not in tools:
            return ToolResult(no_such_tool(name, tools), is_error=True)
        tool = tools[name]
        known_as = (conversation, tool.agent_key)
        result = await call_tool(tool, self._connections[tool.agent_key], arguments, self._contexts.get(known_as))
        if conversation is not None and result.reply and result.reply.context_id:
            self._contexts[known_as] = result.reply.context_id
        return result

    def _ready(self) -> dict[str, Tool]:
        if self._tools is None:
            raise UsageError("Use the toolset inside `async with`, which discovers its agents.")
        return self._tools


def no_such_tool(name: str, valid: Collection[str]) -> str:
    return f"There is no tool {str(name)[:100]!r}, or it is not allowed. The tools are: {', '.join(valid) or 'none'}."
