"""The handle that programs hold: one agent, asked in plain terms."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from anya2a._model.answer import Answer, Event, Reply, reply_of
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Content, Message, as_parts, checked_json
from anya2a._model.errors import Timeout, UsageError
from anya2a._model.idempotency import KEY_RULE, is_key
from anya2a._model.interfaces import Tasks
from anya2a._model.task import Query, Send, State, StreamEvent

T = TypeVar("T")

#: Gives an agent's tasks with the rights of the code that is running. A connection may serve many callers' turns.
ForCaller = Callable[[], Awaitable[Tasks]]


@runtime_checkable
class _HasHistory(Protocol):
    async def history(self, context_id: str) -> tuple[Message, ...]: ...


class Stream:
    """The events of one turn. Leaving it early only detaches: the task goes on."""

    def __init__(self, steps: Callable[[Answer], AsyncGenerator[Event]], *, whole_task: bool = False) -> None:
        self.answer = Answer(whole_task=whole_task)
        self._steps = steps(self.answer)

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._steps

    async def __anext__(self) -> Event:
        return await anext(self._steps)

    async def aclose(self) -> None:
        await self._steps.aclose()

    @property
    def reply(self) -> Reply:
        """The turn so far, and once the events have ended, how it ended."""
        return self.answer.reply()


class Connection:
    """One agent. Get one from `anya2a.connect`, and use it in `async with`. Calls may run at the same time."""

    def __init__(
        self,
        opener: Callable[[], AbstractAsyncContextManager[ForCaller]],
        deadline: float | None,
        label: str = "",
        target: object = None,
    ) -> None:
        self._opener = opener
        self.label = label  # Tells the agent from others, and holds no secret.
        self.target = target  # What a hub makes the agent from, when a turn calls it.
        self.deadline = deadline
        self._tasks: ForCaller | None = None
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._closed = False

    @property
    def is_open(self) -> bool:
        return self._tasks is not None

    async def __aenter__(self) -> Self:
        await self.tasks()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Let go of the agent. Its tasks are not canceled."""
        self._closed, self._tasks = True, None
        await self._stack.aclose()

    async def card(self) -> Card:
        return await (await self.tasks()).card()

    async def capabilities(self) -> Capabilities:
        """What this agent, reached this way, really allows."""
        return await (await self.tasks()).capabilities()

    async def ask(
        self,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        question: str | None = None,
        idempotency_key: str | None = None,
    ) -> Reply:
        """Send a message, and wait until the agent finishes, fails or asks something.

        `task` answers that task's question, and only the one with the id `question` if that is given.
        `context` continues a conversation. Calls with the same `idempotency_key` are one task.
        """
        request, answer = request_for(content, task, context, metadata, question, idempotency_key), Answer()
        until = self._until()
        async with aclosing((await self.tasks()).stream(request)) as events:
            while event := await self._next(events, until, answer.task_id or task):
                answer.add(event)
        return answer.reply()

    def stream(
        self,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        question: str | None = None,
        idempotency_key: str | None = None,
    ) -> Stream:
        """Like `ask`, but gives the answer as it comes. The message is sent when iteration begins."""
        request = request_for(content, task, context, metadata, question, idempotency_key)
        return Stream(lambda answer: self._steps(answer, lambda tasks: tasks.stream(request), task))

    def watch(self, task: str) -> Stream:
        """A task's answer from its beginning, and then as it comes, until the task ends or asks something."""
        return Stream(lambda answer: self._steps(answer, lambda tasks: tasks.watch(task), task), whole_task=True)

    async def get(self, task: str) -> Reply:
        """A task as it stands."""
        return reply_of(await (await self.tasks()).get(task))

    async def cancel(self, task: str) -> Reply:
        """Ask for a task to stop. The reply's `state` says whether it has."""
        return reply_of(await (await self.tasks()).cancel(task))

    async def list(
        self, *, context: str | None = None, state: State | str | None = None, limit: int = 50
    ) -> tuple[Reply, ...]:
        """The tasks that changed most recently, newest first."""
        tasks, token = await self.tasks(), ""
        found: list[Reply] = []
        while len(found) < limit:
            size = min(limit - len(found), 100)
            page = await tasks.list(Query(context, as_state(state), None, size, token, artifacts=True))
            found += [reply_of(task) for task in page.tasks]
            if not (token := page.next_token) or not page.tasks:
                break
        return tuple(found[:limit])

    async def history(self, context: str) -> tuple[Message, ...]:
        """What each side has said in a conversation, oldest first. It comes from the log, so it needs `db`."""
        tasks = await self.tasks()
        if not isinstance(tasks, _HasHistory):
            raise UsageError('History is kept in a log. Connect with one, as in connect(url, db="runs.db").')
        return await tasks.history(context)

    async def tasks(self) -> Tasks:
        if self._tasks is None:
            async with self._opening:
                if self._closed:
                    raise UsageError("This connection is closed.")
                self._tasks = self._tasks or await self._stack.enter_async_context(self._opener())
        return await self._tasks()

    async def _steps(
        self, answer: Answer, begin: Callable[[Tasks], AsyncGenerator[StreamEvent]], task_id: str | None
    ) -> AsyncGenerator[Event]:
        until = self._until()
        async with aclosing(begin(await self.tasks())) as events:
            while event := await self._next(events, until, answer.task_id or task_id):
                for step in answer.add(event):
                    yield step

    def _until(self) -> float | None:
        return self.deadline and asyncio.get_running_loop().time() + self.deadline

    def _next(
        self, events: AsyncGenerator[StreamEvent], until: float | None, task_id: str | None
    ) -> Awaitable[StreamEvent | None]:
        coming = anext(events, None)
        return self._by(until, coming, task_id) if until else coming

    async def _by(self, until: float, work: Awaitable[T], task_id: str | None) -> T:
        try:
            async with asyncio.timeout_at(until):
                return await work
        except TimeoutError:
            raise Timeout(f"The deadline of {self.deadline:g} s passed.", task_id=task_id) from None


def request_for(
    content: tuple[Content, ...],
    task: str | None,
    context: str | None,
    metadata: Mapping[str, Any] | None,
    question: str | None,
    key: str | None,
) -> Send:
    if not content:
        raise UsageError("A message needs some content.")
    if question and not task:
        raise UsageError("question needs task, the id of the task that asked it.")
    if key is not None and not is_key(key):
        raise UsageError(KEY_RULE)
    extra = checked_json(dict(metadata)) if metadata else None
    message = Message(as_parts(content), "user", "", task or None, context or None, metadata=extra)
    return Send(message, key=key, question=question)


def for_everyone(tasks: Tasks) -> ForCaller:
    async def same() -> Tasks:
        return tasks

    return same


def connection_to(tasks: Tasks, deadline: float | None = None) -> Connection:
    """A handle on tasks that something else keeps open."""
    return Connection(lambda: nullcontext(for_everyone(tasks)), deadline)


def as_state(name: str | None) -> State | None:
    try:
        return None if name is None else State(name.strip().lower().replace("_", "-"))
    except ValueError:
        raise UsageError(f"{name!r} is not a state. Choose from: {', '.join(State)}.") from None
