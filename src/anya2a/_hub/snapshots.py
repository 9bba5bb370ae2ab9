"""Tasks and conversations, read back from the log."""

from collections.abc import AsyncIterator
from typing import cast

from msgspec.structs import replace

from anya2a._model.content import Message
from anya2a._model.fold import Fold
from anya2a._model.task import LogEvent, Send, State, Status, Task
from anya2a._model.transcript import Transcript
from anya2a._store.log import Log
from anya2a._store.records import Batch, Record


def blank(task_id: str, context_id: str) -> Task:
    return Task(task_id, context_id, Status(State.SUBMITTED))


async def _batches(log: Log, task_id: str, *, artifacts: bool = True) -> AsyncIterator[Batch]:
    cursor = 0
    while batches := await log.batches(task_id, cursor, artifacts=artifacts):
        for batch in batches:
            yield batch
        cursor = batches[-1].head


async def snapshot(log: Log, record: Record, *, artifacts: bool = True) -> Task:
    """The task as of the record's head."""
    fold = Fold(blank(record.id, record.context_id))
    async for batch in _batches(log, record.id, artifacts=artifacts):
        beyond = batch.head - record.head
        for event in batch.events[:-beyond] if beyond > 0 else batch.events:
            fold.add(event)
        if beyond >= 0:
            break
    task = replace(fold.task(), cursor=record.head, agent=record.agent)
    return task if artifacts else replace(task, artifacts=())


async def event_at(log: Log, task_id: str, number: int) -> LogEvent:
    return (await log.batches(task_id, number - 1))[0].events[0]


async def request_of(log: Log, record: Record) -> Send:
    """The send that began the task's newest turn."""
    return cast(Send, await event_at(log, record.id, record.turn))


async def conversation(log: Log, owner: str, agent: str, context_id: str, enough: int | None = None) -> list[Message]:
    """What each side said in a context, in the order that the turns began.

    Past `enough` characters, no older task is read.
    """
    tasks: list[list[tuple[int, Message]]] = []
    size = 0
    for task_id in reversed(await log.context_tasks(owner, agent, context_id)):
        transcript = Transcript(task_id, context_id)
        async for batch in _batches(log, task_id):
            for event in batch.events:
                transcript.add(event, batch.at)
        tasks.append(transcript.said)
        size += sum(len(message.text) for _, message in transcript.said)
        if enough is not None and size > enough:
            break
    said = [pair for task in reversed(tasks) for pair in task]
    return [message for _, message in sorted(said, key=lambda pair: pair[0])]
