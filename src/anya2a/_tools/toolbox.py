"""The skills of some open connections, as tools that can be described and called."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from anya2a._api.connection import Connection
from anya2a._model.card import Card
from anya2a._model.errors import Error, Timeout, UsageError
from anya2a._model.filters import unmatched
from anya2a._model.task import State
from anya2a._tools import results
from anya2a._tools.arguments import attachments, checked
from anya2a._tools.results import ToolResult
from anya2a._tools.skills import Tool, definitions, tools_of

logger = logging.getLogger("anya2a.filters")

#: Seconds that a canceled call waits for its task to stop. A remote agent is given 3.
_CANCEL_SECONDS = 5


class Toolbox:
    def __init__(self, allowed_tools: Collection[str] | None) -> None:
        if isinstance(allowed_tools, str):
            raise UsageError("allowed_tools must be a list of names.")
        self._allowed = None if allowed_tools is None else frozenset(allowed_tools)
        self._connections: dict[str, Connection] = {}
        self._tools: dict[str, Tool] | None = None
        #: Each conversation's context with each agent.
        self.contexts: dict[tuple[str, str], str] = {}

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
        try:
            return await self._run(tools[name], arguments, conversation)
        except Error as error:
            return _failure(error, error.task_id)

    async def _run(self, tool: Tool, arguments: str | Mapping[str, Any] | None, conversation: str | None) -> ToolResult:
        values, agent = checked(arguments, tool.arguments), self._connections[tool.agent_key]
        task, context = values.get("task_id"), values.get("context_id")
        if conversation is not None and not (task or context):
            context = self.contexts.get((conversation, tool.agent_key))
        content = (values["query"], *attachments(values, tool.input_modes))
        question = values.get("question_id") if task else None
        stream = agent.stream(*content, task=task, question=question, context=context, metadata=tool.metadata)
        try:
            async for _ in stream:
                pass
        except asyncio.CancelledError:
            await _cancel(agent, stream.reply.task_id)
            raise
        except Timeout as error:
            task = stream.reply.task_id or error.task_id or task
            canceled = await _cancel(agent, task)
            return _failure(error, task, "Its task was canceled." if canceled else "It may still do the work.")
        except Error as error:
            return _failure(error, stream.reply.task_id or error.task_id or task)
        reply = stream.reply
        if conversation is not None and reply.context_id:
            self.contexts[conversation, tool.agent_key] = reply.context_id
        which = f', question_id="{reply.question_id}"' if reply.question_id else ""
        closing = results.closing(reply, f"call this tool again with your answer as query{which}")
        return ToolResult(
            f"{results.body(results.answer_text(reply), stream.answer.attached)}\n\n{closing}".strip(),
            reply.reason is not None,
            reply,
        )

    def _ready(self) -> dict[str, Tool]:
        if self._tools is None:
            raise UsageError("Use the toolset inside `async with`, which discovers its agents.")
        return self._tools


def no_such_tool(name: str, valid: Collection[str]) -> str:
    return f"There is no tool {str(name)[:100]!r}, or it is not allowed. The tools are: {', '.join(valid) or 'none'}."


def _failure(error: Error, task_id: str | None, outcome: str = "") -> ToolResult:
    # The addresses in other errors are for the program's owner, not for the model's provider.
    why = error.message if isinstance(error, UsageError) else error.plain
    return ToolResult(" ".join(filter(None, (why, outcome, task_id and f'(task_id="{task_id}")'))), is_error=True)


async def _cancel(agent: Connection, task_id: str | None) -> bool:
    """Whether the task has stopped. No one is left to read its answer."""
    if task_id:
        with suppress(Error, TimeoutError):
            return (await asyncio.wait_for(agent.cancel(task_id), _CANCEL_SECONDS)).state == State.CANCELED
    return False
