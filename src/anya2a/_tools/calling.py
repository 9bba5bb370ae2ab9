"""One call of an agent's tool. In a turn it is a child task of that turn."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from anya2a._api.connection import Connection, request_for
from anya2a._model.answer import Reply
from anya2a._model.content import Content, Part
from anya2a._model.errors import Error, Timeout, UsageError
from anya2a._model.steps import PARENT
from anya2a._model.task import State
from anya2a._tools import results
from anya2a._tools.arguments import attachments, checked
from anya2a._tools.results import ToolResult
from anya2a._tools.skills import Tool

#: Seconds that a canceled call waits for its task to stop. A remote agent is given 3.
_CANCEL_SECONDS = 5
_CANCELED = "Its task was canceled."


async def call_tool(
    tool: Tool, agent: Connection | str, arguments: str | Mapping[str, Any] | None, context: str | None
) -> ToolResult:
    """`context` is continued unless the arguments say otherwise. Only in a turn can the agent be a name."""
    try:
        values = checked(arguments, tool.arguments)
        content = (values["query"], *attachments(values, tool.input_modes))
        task = values.get("task_id")
        options: dict[str, Any] = {
            "task": task,
            "context": values.get("context_id") or (None if task else context),
            "question": values.get("question_id") if task else None,
            "metadata": tool.metadata,
        }
        parent = PARENT.get()
        if isinstance(agent, Connection) and (parent is None or parent.is_over or agent.target is None):
            return await _directly(agent, content, options)
        assert parent
        timeout = agent.deadline if isinstance(agent, Connection) else None
        reply = await parent.call_child(agent, request_for(content, key=None, **options), timeout)
        return _result(reply, results.attached(reply))
    except Error as error:
        return _failure(error, error.task_id, _CANCELED if isinstance(error, Timeout) else "")


async def _directly(agent: Connection, content: tuple[Content, ...], options: dict[str, Any]) -> ToolResult:
    stream = agent.stream(*content, **options)
    try:
        async for _ in stream:
            pass
    except asyncio.CancelledError:
        await _cancel(agent, stream.reply.task_id)
        raise
    except Error as error:
        task, outcome = stream.reply.task_id or error.task_id or options["task"], ""
        if isinstance(error, Timeout):
            outcome = _CANCELED if await _cancel(agent, task) else "It may still do the work."
        return _failure(error, task, outcome)
    return _result(stream.reply, stream.answer.attached)


def _result(reply: Reply, attached: list[Part]) -> ToolResult:
    which = f', question_id="{reply.question_id}"' if reply.question_id else ""
    closing = results.closing(reply, f"call this tool again with your answer as query{which}")
    body = results.body(results.answer_text(reply), attached)
    return ToolResult(f"{body}\n\n{closing}".strip(), reply.reason is not None, reply)


def _failure(error: Error, task_id: str | None, outcome: str) -> ToolResult:
    # The addresses in other errors are for the program's owner, not for the model's provider.
    why = error.message if isinstance(error, UsageError) else results.plain(error)
    return ToolResult(" ".join(filter(None, (why, outcome, task_id and f'(task_id="{task_id}")'))), is_error=True)


async def _cancel(agent: Connection, task_id: str | None) -> bool:
    """Whether the task has stopped. No one is left to read its answer."""
    if task_id:
        with suppress(Error, TimeoutError):
            return (await asyncio.wait_for(agent.cancel(task_id), _CANCEL_SECONDS)).state == State.CANCELED
    return False
