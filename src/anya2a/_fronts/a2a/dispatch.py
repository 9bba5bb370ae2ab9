"""What each A2A operation does, whatever carried the call."""

from collections.abc import AsyncGenerator, Awaitable
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from anya2a._fronts.a2a.cards import own_card
from anya2a._fronts.site import Caller
from anya2a._hub.tasks import HubTasks
from anya2a._model.errors import AgentError, Code, TaskNotFound
from anya2a._model.fold import trim_history
from anya2a._model.task import SETTLED, TERMINAL, Query, StreamEvent, Task
from anya2a._model.webhook import Webhook
from anya2a._wire.bindings.binding import Exchange
from anya2a._wire.call import WEBHOOK_OPS, Call, Op, Result
from anya2a._wire.dialects import webhooks


class Outcome(Struct, kw_only=True):
    """A call's result as its dialect writes it, or else its stream."""

    #: As it reads now that its task is known.
    call: Call
    headers: dict[str, str]
    tasks: HubTasks
    document: Any = None
    #: The task that a stream opens with, unless it is resumed. Pop it, since a stream may stay open for days.
    opening: list[Task] = []
    updates: AsyncGenerator[StreamEvent] | None = None


async def dispatch(
    caller: Caller, agent_id: str, base: str, exchange: Exchange, call: Call, after: int | None = None
) -> Outcome:
    """`base` is the agent's address. A call that is refused raises here, before any stream begins."""
    view, codec = caller.view, exchange.codec
    tasks = view.tasks(agent_id, outside=True)
    outcome = Outcome(call=call, headers={}, tasks=tasks)
    if call.webhook and call.webhook.url:
        try:
            caller.site.webhook_rules.check(call.webhook.url)
        except AgentError:
            view.refuse("set-webhook", "address not allowed", agent_id)
            raise
    if call.send and call.send.extensions:
        card = await own_card(view, agent_id)
        offered = [each.uri for each in card.extensions] if card else []
        outcome.headers = exchange.activated([uri for uri in offered if uri in call.send.extensions])
    if call.op is Op.EXTENDED_CARD:
        outcome.document = await caller.site.cards.extended(view, agent_id, base, codec.version)
    elif call.op in WEBHOOK_OPS:
        outcome.document = webhooks.write_result(await _manage_webhook(tasks, call), codec.shapes)
    elif call.streams:
        caller.open_stream()
        until = SETTLED if codec.marks_final else TERMINAL
        outcome.updates = (
            tasks.stream(call.send, call.webhook) if call.send else tasks.watch(call.task_id, after=after, until=until)
        )
        task = cast(Task, await anext(outcome.updates))
        if call.send is None and task.status.state in TERMINAL:
            await outcome.updates.aclose()
            message = f"The task has already ended as {task.status.state}. Get it instead."
            raise AgentError(message, code=Code.UNSUPPORTED_OPERATION, task_id=task.id)
        outcome.call = exchange.concerns(call, task)
        if after is None:
            outcome.opening = [trim_history(task, outcome.call.history)]
        else:
            exchange.codec.follows(task)
    else:
        result = await _answer(tasks, call)
        if isinstance(result, Task):
            call = exchange.concerns(call, result)
            result = trim_history(result, call.history)
        outcome.document = exchange.codec.write_result(call, result)
    return outcome


def _answer(tasks: HubTasks, call: Call) -> Awaitable[Result]:
    if call.send is not None:
        return tasks.send(call.send, call.webhook)
    if call.op is Op.LIST:
        return tasks.list(replace(call.query or Query(), history=call.history))
    return tasks.cancel(call.task_id) if call.op is Op.CANCEL else tasks.get(call.task_id, call.history)


async def _manage_webhook(tasks: HubTasks, call: Call) -> Webhook | list[Webhook] | None:
    assert call.webhook is not None
    if call.op is Op.SET_WEBHOOK:
        return await tasks.set_webhook(call.task_id, call.webhook)
    if call.op is Op.DELETE_WEBHOOK:
        await tasks.delete_webhook(call.task_id, call.webhook.id)
        return None
    every = await tasks.webhooks(call.task_id)
    stored = [each for each in every if call.webhook.id in ("", each.id)]
    if not stored and call.webhook.id == "default":  # The 0.3 kit's name for a config that was set without an id.
        stored = [each for each in every if each.id == each.task_id]
    if call.op is Op.GET_WEBHOOK and not stored:
        raise TaskNotFound("The task has no such push notification config.", task_id=call.task_id)
    return stored[0] if call.op is Op.GET_WEBHOOK else stored
