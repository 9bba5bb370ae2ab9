"""What each A2A operation does, whatever carried the call."""

import logging
from collections.abc import AsyncGenerator
from typing import Any

from msgspec.structs import replace

from anya2a._http.addresses import AddressRules
from anya2a._hub.tasks import HubTasks
from anya2a._model.errors import AgentError, Code, Error, TaskNotFound
from anya2a._model.task import SETTLED, TERMINAL, Query, StreamEvent, Task
from anya2a._wire.call import Call, Op, Result
from anya2a._wire.dialects import webhooks
from anya2a._wire.dialects.codec import Codec

logger = logging.getLogger("anya2a")


async def answer(tasks: HubTasks, call: Call) -> Result:
    """A send, a get, a cancel or a listing."""
    if call.send is not None:
        return await tasks.send(call.send, call.webhook)
    if call.op is Op.LIST:
        return await tasks.list(replace(call.query or Query(), history=call.history))
    return await (tasks.cancel(call.task_id) if call.op is Op.CANCEL else tasks.get(call.task_id, call.history))


async def open_stream(
    tasks: HubTasks, call: Call, codec: Codec, after: int | None = None
) -> tuple[Task, AsyncGenerator[StreamEvent]]:
    """The opening task and the updates after it. A call that is refused raises here, before any stream begins."""
    if call.send is not None:
        events = tasks.stream(call.send, call.webhook)
    else:
        events = tasks.watch(call.task_id, after=after, until=SETTLED if codec.marks_final else TERMINAL)
    task = await anext(events)
    assert isinstance(task, Task)
    return task, events


def check_unfinished(task: Task) -> None:
    if task.status.state in TERMINAL:
        message = f"The task has already ended as {task.status.state}. Get it instead."
        raise AgentError(message, code=Code.UNSUPPORTED_OPERATION, task_id=task.id)


def check_webhook(call: Call, rules: AddressRules) -> None:
    if call.webhook and call.webhook.url:
        rules.check(call.webhook.url)


async def manage_webhook(tasks: HubTasks, call: Call, codec: Codec) -> Any:
    """The result, as the dialect writes it."""
    assert call.webhook is not None
    if call.op is Op.SET_WEBHOOK:
        return webhooks.write_result(await tasks.set_webhook(call.task_id, call.webhook), codec.shapes)
    if call.op is Op.DELETE_WEBHOOK:
        await tasks.delete_webhook(call.task_id, call.webhook.id)
        return webhooks.write_result(None, codec.shapes)
    every = await tasks.webhooks(call.task_id)
    stored = [each for each in every if call.webhook.id in ("", each.id)]
    if not stored and call.webhook.id == "default":  # The 0.3 kit's name for a config that was set without an id.
        stored = [each for each in every if each.id == each.task_id]
    if call.op is Op.GET_WEBHOOK and not stored:
        raise TaskNotFound("The task has no such push notification config.", task_id=call.task_id)
    return webhooks.write_result(stored[0] if call.op is Op.GET_WEBHOOK else stored, codec.shapes)


def for_caller(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    logger.error("A request failed", exc_info=error)
    return AgentError("The gateway failed. The details are in its log.")
