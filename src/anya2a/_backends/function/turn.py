"""The `Turn` that a user's function is given."""

import asyncio
import inspect
import math
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial, wraps
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, overload

import msgspec

from anya2a._api.connection import Connection, request_for
from anya2a._backends.durable.attempts import STEP, Attempts
from anya2a._backends.durable.branches import Branches, ThreadBranches
from anya2a._backends.durable.link import Link
from anya2a._backends.durable.marks import as_step, check_seconds
from anya2a._backends.durable.outputs import Outputs
from anya2a._backends.durable.replay import Reached, Replay
from anya2a._backends.durable.values import Results, digest_of, name_of
from anya2a._backends.frameworks.kinds import is_agent
from anya2a._backends.function.loop import run_on
from anya2a._backends.function.targets import Servable, name_for
from anya2a._backends.function.threads import block_on, in_thread
from anya2a._model import exact
from anya2a._model.answer import Reply
from anya2a._model.content import Content, Message, as_parts, checked_json
from anya2a._model.errors import Mismatch, UsageError
from anya2a._model.hosts import is_url, without_secrets
from anya2a._model.steps import Ask, Call, Kind, Sleep, Wait
from anya2a._model.stored_errors import read_error
from anya2a._model.task import SETTLED, Send, State, StatusUpdate, Update
from anya2a._model.usage import added, usage_in

P = ParamSpec("P")
T = TypeVar("T")

CURRENT: ContextVar["Turn | None"] = ContextVar("turn", default=None)

#: Seconds for which a function that is not durable waits for an answer, unless it says otherwise.
_ASK_SECONDS = 600
#: Characters of a question that name its step.
_NAME_LENGTH = 60
_read_reply = msgspec.json.Decoder(Reply, float_hook=exact.read_float).decode
_read_answer = msgspec.json.Decoder(Message | None, float_hook=exact.read_float).decode


def current_turn() -> "Turn":
    """The turn that this code runs for, as in a step or in a framework's tool."""
    if (turn := CURRENT.get()) is None:
        raise UsageError("This code runs for no turn. In a thread, start it with asyncio.to_thread.")
    return turn


def _from_any_thread(
    method: Callable[Concatenate["Turn", P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Turn", P], Coroutine[Any, Any, T]]:
    """The method is awaited on a loop that functions run on. In any other thread it blocks instead."""

    @wraps(method)
    def call(self: "Turn", /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._dispatch(method(self, *args, **kwargs))

    return call


class Turn:
    """One message to an agent, and the means to answer it. In a thread, its methods are called without `await`."""

    def __init__(self, link: Link, function_loop: asyncio.AbstractEventLoop, outputs: Outputs | None = None) -> None:
        """A durable function's turn has `outputs`."""
        self._link, self._backend, self._function_loop = link, link.backend, function_loop
        self._outputs = outputs
        self._replay = outputs.replay if outputs else None
        self._thread: int | None = None
        self.message: Message = link.backend.message
        self.task_id: str = link.backend.task_id
        self.context_id: str = link.backend.context_id
        self.owner: str = link.backend.owner
        #: Like `context_id`, but unique across owners, agents and databases.
        self.conversation: str = link.backend.conversation
        #: The message answers a question that an earlier turn of this task asked with `status`.
        self.is_answer: bool = link.backend.is_answer

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def groups(self) -> tuple[str, ...]:
        """The caller's, as they were when it sent the message."""
        return self._backend.principal.groups

    @property
    def saved(self) -> Mapping[str, Any]:
        """What `save` has kept for this task."""
        return self._read("saved", self._backend.saved)

    @property
    def context_saved(self) -> Mapping[str, Any]:
        """What `save` has kept for this context."""
        return self._read("context_saved", self._backend.context_saved)

    @property
    def step_key(self) -> str:
        """Inside a step: a key that is the same at each of its attempts, for an outside service to tell repeats by."""
        if (attempts := self._step) is None:
            raise UsageError("step_key is known only inside a step.")
        return attempts.key

    # Saying

    @_from_any_thread
    async def write(self, *content: Content, last: bool = False) -> None:
        """Add to the answer at once. Text continues the text so far, up to a piece that is `last`.

        A file or data is an artifact of its own.
        """
        parts = as_parts(content)
        if attempts := self._step:
            await attempts.write(parts, last)
        elif parts:
            await self._say(("write", parts), partial(self._backend.write, *parts, last=last))

    @_from_any_thread
    async def status(self, state: State | str, *content: Content) -> None:
        """Report progress with `working`. Any other state is how the turn ends when the function returns."""
        parts = as_parts(content)
        if state == State.WORKING:
            await self._say(("status", parts), partial(self._backend.status, state, *parts))
        else:
            self._check_outside_step("turn.status with a state other than working")
            await self._do(self._backend.status(state, *parts))

    @_from_any_thread
    async def reply(self, content: Content | Message) -> None:
        """Answer with one message and complete. A caller that waits gets the message, not a task."""
        self._check_outside_step("turn.reply")
        message = content if isinstance(content, Message) else Message(as_parts([content]))
        await self._say(("reply", message.parts), partial(self._backend.reply, message))
        if self._outputs:
            await self._do(self._backend.status(State.COMPLETED))

    @_from_any_thread
    async def emit(self, update: Update) -> None:
        """Report any update, as a backend does."""
        if isinstance(update, StatusUpdate) and update.status.state in SETTLED:
            await self._do(self._backend.emit(update))
        else:
            await self._say(("emit", update), partial(self._backend.emit, update))

    @_from_any_thread
    async def usage(self, /, **counts: float) -> None:
        """Add to the counts that the turn reports when it ends, such as `input_tokens` and `output_tokens`."""
        if len(usage_in({"usage": checked_json(counts)})) < len(counts):
            raise UsageError("Usage is given as numbers, as in turn.usage(input_tokens=120).")
        if attempts := self._step:
            attempts.usage = added(attempts.usage, counts)
        else:
            self._backend.usage = added(self._backend.usage, counts)

    # Remembering

    @_from_any_thread
    async def save(
        self, task: Mapping[str, Any] | None = None, *, context: Mapping[str, Any] | None = None, wait: bool = True
    ) -> None:
        """Keep JSON values for later turns of this task, or of this context.

        They are committed no later than the next update, and before this returns unless `wait` is false.
        """
        backend = self._backend
        if not self._outputs:
            return await self._do(backend.save(task, context=context, wait=wait))
        self._check_outside_step("turn.save")
        task, context = checked_json([dict(task or {}), dict(context or {})])

        async def save(note: Callable[[], None]) -> None:
            await backend.save(task, context=context, wait=False)
            note()
            await backend.save(wait=wait)

        await self._check_open()
        await self._outputs.say(("save", task, context), save)
        self._outputs.update("saved", task or {})
        self._outputs.update("context_saved", context or {})
        return None

    @_from_any_thread
    async def history(self, characters: int | None = None) -> list[Message]:
        """The conversation before this turn's message, oldest first: all of it, or the latest whole turns that fit."""

        async def history() -> list[Message]:
            return await self._link.on_hub(self._backend.history(characters))

        if self._outputs and not self._step:
            return cast(list[Message], await self._run("step", history, (), {}, unlimited=True))
        return await history()

    # Steps

    @overload
    async def step(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def step(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @_from_any_thread
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function and store its result or its error. If a crash cuts it off, it runs again."""
        return await self._run("step", function, args, kwargs)

    @overload
    async def once(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def once(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @_from_any_thread
    async def once(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Like `step`, but it never runs twice. If a crash cuts it off, it raises `OutcomeUnknown`."""
        return await self._run("once", function, args, kwargs)

    @_from_any_thread
    async def sleep(self, seconds: float) -> None:
        """Wait until this long after the call was first reached."""
        check_seconds("A sleep", math.nan if seconds is None else seconds)
        await self._wait("sleep", f"{seconds:g} s", None, Sleep(seconds))

    @_from_any_thread
    async def ask(self, *content: Content, timeout: float | None = None) -> Message | None:
        """Ask the caller, and return the answer, or None after `timeout` seconds.

        A durable function waits for ever unless given a timeout. Any other waits 600, and its question dies with it.
        """
        parts = as_parts(content)
        if not self._outputs:
            return await self._do(self._backend.ask(*parts, timeout=_ASK_SECONDS if timeout is None else timeout))
        check_seconds("timeout", timeout)
        name = " ".join(Message(parts).text[: 4 * _NAME_LENGTH].split())[:_NAME_LENGTH]
        return _read_answer(await self._wait("ask", name, parts, Ask(parts, timeout)))

    @_from_any_thread
    async def call(
        self,
        agent: str | Connection | Servable,
        /,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        question: str | None = None,
        timeout: float | None = None,
        forward_questions: bool = False,
    ) -> Reply:
        """Send a message to another agent as a child task, and wait until it finishes, fails or asks something.

        With `forward_questions`, its questions are put to this turn's caller, and the answers go back to it.
        """
        check_seconds("timeout", math.nan if isinstance(timeout, int | float) and timeout <= 0 else timeout)
        message = request_for(content, task, context, metadata, question, None).message
        reply = await self._call(agent, message, question, timeout)
        while forward_questions and reply.question and reply.task_id:
            if (answer := await self.ask(*reply.question_parts)) is None:
                break
            message = Message(answer.parts, "user", task_id=reply.task_id)
            reply = await self._call(agent, message, reply.question_id, timeout, forwarded=True)
        return reply

    # For the code that runs the function, and for tools

    @property
    def is_over(self) -> bool:
        return self._backend.over

    @property
    def replay(self) -> Replay:
        """Only a durable function is sure to have one."""
        assert self._replay
        return self._replay

    def call_child(self, agent: object, request: Send, timeout: float | None) -> Awaitable[Reply]:
        work = self._call(agent, request.message, request.question, timeout)
        return work if asyncio.get_running_loop() is self._link.home else run_on(self._link.home, work)

    def bind_thread(self) -> None:
        """Say that the function's own code runs in this thread."""
        self._thread = threading.get_ident()

    def count_until(self, thread: Future[Any]) -> None:
        """A thread cannot be stopped, so the turn counts toward its account's limit until that ends."""
        self._link.tell_hub(lambda: self._backend.count_until(asyncio.wrap_future(thread)))

    def end(self, error: BaseException | None) -> None:
        if self._replay:
            try:
                self._replay.finish(error)
            finally:
                self._replay.close()

    @property
    def _step(self) -> Attempts | None:
        attempts = STEP.get()
        return attempts if attempts and attempts.replay is self._replay else None

    def _dispatch(self, work: Coroutine[Any, Any, T]) -> Any:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        if loop is self._link.home:
            return work
        if loop is self._function_loop or loop is self._link.hub:
            return run_on(self._link.home, work)
        branches = self._replay and self._replay.branches
        if not isinstance(branches, ThreadBranches) or threading.get_ident() != self._thread or self._step:
            return block_on(self._link.home, work)
        branches.in_call = True
        try:
            return block_on(self._link.home, work)
        finally:
            branches.in_call = False

    def _read(self, name: str, live: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._outputs.read(name, live) if self._outputs and not self._step else live

    async def _check_open(self) -> None:
        if self._outputs and self._outputs.replay.is_over:
            await self._outputs.replay.refuse()

    def _check_outside_step(self, what: str, *, always: bool = False) -> None:
        if self._step and (always or self._outputs):
            raise UsageError(f"{what} cannot be used inside a step, since a replay skips the step's code.")

    async def _do(self, work: Coroutine[Any, Any, T]) -> T:
        """On every run."""
        if not self._outputs:
            return await self._link.on_hub(work)
        if self._outputs.replay.is_over:
            work.close()
            await self._check_open()
        return await self._outputs.replay.in_order(self._link.on_hub(work))

    async def _say(self, what: object, output: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """On the first run that gets here."""
        if not self._outputs or self._step:
            return await self._link.on_hub(output())

        async def noted(note: Callable[[], None]) -> None:
            note()
            await output()

        await self._check_open()
        return await self._outputs.say(what, noted)

    async def _steps(self) -> Replay:
        """A function that is not durable gets them at its first."""

        async def begin() -> None:
            if self._replay is None:
                log = self._backend.steps(self._link.context)
                self._replay = Replay(self._link, log, None, Branches(), [], [])

        if self._replay is None:
            await self._link.on_hub(begin())
        return cast(Replay, self._replay)

    async def _reach(self, kind: Kind, name: str, identity: object, begin: Callable[[Reached], Any]) -> bytes:
        """The step's result as it is stored. Raises its error."""
        self._check_outside_step(f"turn.{kind}", always=True)
        replay = self._replay or await self._steps()
        entry = await replay.reach(kind, name, digest_of([kind, identity]), begin)
        if entry.usage:
            self._backend.usage = added(self._backend.usage, exact.loads(entry.usage))
        if entry.state == "failed":
            raise read_error(entry.body or b"")
        return entry.body or b""

    async def _run(
        self,
        kind: Kind,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        unlimited: bool = False,
    ) -> Any:
        options = as_step(function)
        function, name = options.function, options.name or name_of(options.function)
        if kind == "once" and options.retry:
            raise UsageError(f"{name} has a retry policy, and a once never runs twice. Use turn.step.")
        results = Results(function, name, unlimited=unlimited)
        bound = (function.args, function.keywords) if isinstance(function, partial) else None
        identity = [name, options.key] if options.key is not None else [name, args, kwargs, bound]

        async def begin(step: Reached) -> None:
            invoke = partial(self._invoke, partial(function, *args, **kwargs))
            await Attempts(cast(Replay, self._replay), step, options, results).run(invoke)

        body = await self._reach(kind, name, identity, begin)
        try:
            return results.read(body)
        except (ValueError, TypeError, msgspec.MsgspecError):
            why = f"The stored result of the {kind} {name!r} does not fit its return annotation."
            await cast(Replay, self._replay).halt(Mismatch(why))

    async def _invoke(self, call: partial[Any], unstoppable: list[Future[Any]], has_timeout: bool) -> Any:
        def count(thread: Future[Any]) -> None:
            unstoppable.append(thread)
            self.count_until(thread)

        value = call() if is_async(call.func) else await in_thread(call, count, new=has_timeout)
        if inspect.iscoroutine(value) and self._function_loop is not self._link.home:
            return await run_on(self._function_loop, value)
        return await value if inspect.isawaitable(value) else value

    async def _wait(self, kind: Kind, name: str, identity: object, what: Wait) -> bytes:
        async def begin(step: Reached) -> None:
            if self._outputs:
                await self._outputs.say_doubtful()
            self._link.tell_hub(cast(Replay, self._replay).log.wait, step.entry, what, step.kept)

        return await self._reach(kind, name, identity, begin)

    async def _call(
        self, agent: object, message: Message, question: str | None, timeout: float | None, *, forwarded: bool = False
    ) -> Reply:
        target, name = _target(agent)
        call, identity = Call(target, message, question, timeout, forwarded), [name, message, question]
        if attempts := self._step:
            key = attempts.key_for_call(digest_of(identity))
            return await self._link.on_hub(attempts.replay.log.call(key, call))
        return _read_reply(await self._wait("call", name, identity, call))


def is_async(function: object) -> bool:
    if isinstance(function, FunctionType) and function.__code__.co_flags & inspect.CO_COROUTINE:
        return True  # The usual step, for which `inspect` would take a twentieth of the time.
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def _target(agent: object) -> tuple[object, str]:
    """What the hub finds or makes the agent from, and a name for it that holds no secret."""
    if isinstance(agent, Connection):
        return agent.target, agent.label
    if isinstance(agent, str):
        return agent, without_secrets(agent) if is_url(agent) else agent
    if is_agent(agent):
        return agent, name_of(agent) if callable(agent) else name_for(agent)
    raise UsageError(f"An agent is a name, a URL, a function or a connection, not a {type(agent).__name__}.")
