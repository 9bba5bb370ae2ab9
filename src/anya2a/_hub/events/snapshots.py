"""Tasks and conversations, read back from the log."""

from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from anya2a._model.content import Message
from anya2a._model.fold import Fold
from anya2a._model.stored import Record
from anya2a._model.task import ArtifactUpdate, LogEvent, Send, State, Status, Task
from anya2a._model.transcript import transcript
from anya2a._store.log import READ_BYTES, Log


def blank(task_id: str, context_id: str) -> Task:
    return Task(task_id, context_id, Status(State.SUBMITTED))


async def snapshot(log: Log, record: Record, *, artifacts: bool = True, history: int | None = None) -> Task:
    """The task as of the record's head, with its newest `history` messages. What is large and left out is not read."""
    fold, cursor = Fold(blank(record.id, record.context_id), history), 0
    while cursor < record.head:
        batches = await log.batches(record.id, cursor, artifacts=artifacts, sends=history is None)
        for batch in batches:
            events = batch.events or [Message((), "user", str(batch.head))]  # It stands in for a large send.
            for event in events[: max(len(events) + record.head - batch.head, 0)]:
                if artifacts or type(event) is not ArtifactUpdate:
                    fold.add(event)
        cursor = batches[-1].head if batches else record.head
    task = replace(fold.task(), cursor=record.head, agent=record.agent)
    return replace(task, history=tuple([await _read(log, record, each) for each in task.history])) if history else task


async def _read(log: Log, record: Record, message: Message) -> Message:
    if message.task_id:  # As every stored message has.
        return message
    return cast(Send, await event_at(log, record.id, int(message.id))).message


async def event_at(log: Log, task_id: str, number: int) -> LogEvent:
    return (await log.batches(task_id, number - 1))[0].events[0]


async def request_of(log: Log, record: Record) -> Send:
    """The send that began the task's newest turn."""
    return cast(Send, await event_at(log, record.id, record.turn))


async def conversation(log: Log, context_id: str, sizes: list[tuple[str, int]], enough: int | None) -> list[Message]:
    """What each side said in these tasks, which are given newest first with their bytes, in the order that turns began.

    Past `enough` characters, no older tasks are read.
    """
    tasks: list[list[tuple[int, Message]]] = []
    characters = 0
    for task_ids in _in_reads(sizes):
        for task_id, batches in (await log.whole_tasks(task_ids)).items():
            tasks.append(transcript(task_id, context_id, batches))
            characters += sum(len(message.text) for _, message in tasks[-1])
        if enough is not None and characters > enough:
            break
    said = [pair for task in reversed(tasks) for pair in task]
    return [message for _, message in sorted(said, key=lambda pair: pair[0])]


def _in_reads(sizes: list[tuple[str, int]]) -> Iterator[list[str]]:
    task_ids: list[str] = []
    total = 0
    for task_id, size in sizes:
        if task_ids and total + size > READ_BYTES:
            yield task_ids
            task_ids, total = [], 0
        task_ids.append(task_id)
        total += size
    if task_ids:
        yield task_ids
