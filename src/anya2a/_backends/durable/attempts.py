"""Running a step's function: its attempts, its timeout, and what it writes."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from anya2a._backends.durable.branches import BODY
from anya2a._backends.durable.marks import Step
from anya2a._backends.durable.replay import Reached, Replay
from anya2a._backends.durable.values import Results
from anya2a._model import exact
from anya2a._model.content import Artifact, Part, TextPart
from anya2a._model.errors import BadReply, OutcomeUnknown, Timeout, UsageError
from anya2a._model.idempotency import digest
from anya2a._model.retry import backoff
from anya2a._model.steps import Progress, progress_in
from anya2a._model.stored_errors import write_error
from anya2a._model.task import ArtifactUpdate
from anya2a._model.usage import Usage

#: The step that the code at hand runs in.
STEP: ContextVar["Attempts | None"] = ContextVar("step", default=None)
#: Calls the step's function, and is told if that has a timeout. If it is cancelled, the list gets what goes on.
Invoke = Callable[[list[Future[Any]], bool], Awaitable[Any]]


class Attempts:
    def __init__(self, replay: Replay, step: Reached, options: Step[..., Any], results: Results) -> None:
        self.replay, self._step, self._options, self._results = replay, step, options, results
        self._progress = progress_in(step.begun)
        self._written = 0
        self._text_is_open = False
        self._calls: dict[str, int] = {}
        #: Where in the step the code at hand is. A step whose next attempt skips finished parts must set it.
        self.place: Callable[[], str] = str
        self.usage: Usage = exact.loads(step.begun.usage) if step.begun and step.begun.usage else {}

    @property
    def key(self) -> str:
        return digest(self.replay.log.lineage, self._step.entry.key)

    def key_for_call(self, identity: str) -> str:
        """An attempt that a crash cut off finds its children again. One that follows a failure makes new ones."""
        identity = self.place() + identity
        self._calls[identity] = self._calls.get(identity, 0) + 1
        return f"{self._step.entry.key}/{self._progress.failures}/{identity}.{self._calls[identity]}"

    async def run(self, invoke: Invoke) -> None:
        """It ends by storing the step's result or its error."""
        step, replay = self._step, self.replay
        body, scope = BODY.set(None), STEP.set(self)
        try:
            if step.entry.kind == "once" and (step.begun or step.kept):
                raise self._unknown("was cut off")
            result = self._results.write(await self._until_done(invoke))
            await self._end_artifacts(unused=True)
            ended = step.entry.next("done", result)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (replay.is_over or (step.task and step.task.cancelling())):
                raise
            if replay.is_over:
                await replay.refuse()
            await self._end_artifacts(unused=False)
            ended = step.entry.next("failed", write_error(error))
        finally:
            with suppress(ValueError):  # The garbage collector may close a coroutine in any context.
                BODY.reset(body)
                STEP.reset(scope)
        ended.usage = exact.dumps(self.usage) if self.usage else None
        replay.store(ended)

    async def write(self, parts: tuple[Part, ...], last: bool) -> None:
        """Into artifacts of the step's own, whose ids are the same at each attempt, so that it replaces the last's."""
        updates = []
        for position, part in enumerate(parts, 1):
            is_text = isinstance(part, TextPart)
            if isinstance(part, TextPart) and not part.text:
                continue
            if self._text_is_open and not is_text:
                updates.append(self._chunk(self._written, "", append=True))
            append = self._text_is_open and is_text
            self._written += not append
            self._text_is_open = is_text and not (last and position == len(parts))
            artifact = Artifact(self.artifact_id(self._written), (part,), part.filename)
            updates.append(ArtifactUpdate(artifact, append, not self._text_is_open))
        if self._written > self._progress.artifacts:
            self._note(Progress(failures=self._progress.failures, artifacts=self._written))
        await self._emit(updates)

    async def take_back(self) -> None:
        """Empty what this attempt has written."""
        self._written, self._text_is_open = 0, False
        await self._end_artifacts(unused=True)

    async def _until_done(self, invoke: Invoke) -> Any:
        step, log, policy = self._step, self.replay.log, self._options.retry
        while True:
            if (until := self._progress.until) and not log.skips_time:
                await asyncio.sleep((until - log.now()) / 1000)
            log.running.add(step.entry.key)
            if log.closing or self.replay.is_over:  # Read after the line above, as the hub reads these the other way.
                log.running.discard(step.entry.key)
                log.stopped = True
                await asyncio.Event().wait()
            if step.entry.kind == "once":
                step.committed = asyncio.get_running_loop().create_future()
                self._note(self._progress)
                await step.committed
            unstoppable: list[Future[Any]] = []
            try:
                return await self._attempt(invoke, unstoppable)
            except Exception as error:
                failures = self._progress.failures
                if not (policy and failures < policy.count and isinstance(error, self._options.retry_on)):
                    raise
            if unstoppable:  # A thread that timed out. No attempt runs beside it.
                await asyncio.gather(*map(asyncio.wrap_future, unstoppable), return_exceptions=True)
            await self._end_artifacts(unused=False)
            self._written, self._calls = 0, {}
            until = log.now() + round(1000 * backoff(policy, failures, random.random()))  # noqa: S311
            self._note(Progress(until, failures=failures + 1, artifacts=self._progress.artifacts))
            log.running.discard(step.entry.key)

    async def _attempt(self, invoke: Invoke, unstoppable: list[Future[Any]]) -> Any:
        seconds = self._options.timeout
        if seconds is None:
            value = await invoke(unstoppable, False)
        else:
            try:
                async with asyncio.timeout(seconds) as timeout:
                    value = await invoke(unstoppable, True)
            except TimeoutError:
                if not timeout.expired():
                    raise
                if self._step.entry.kind == "once":
                    raise self._unknown(f"took over {seconds:g} s") from None
                raise Timeout(f"The step {self._step.entry.name} took over {seconds:g} s.") from None
        if inspect.isgenerator(value) or inspect.isasyncgen(value):
            raise UsageError(f"The step {self._step.entry.name} is a generator. Have it call turn.write instead.")
        return value

    def _unknown(self, why: str) -> OutcomeUnknown:
        name = self._step.entry.name
        error = OutcomeUnknown(f"Outcome unknown: the once {name!r} {why}, and may have acted. It was not run again.")
        vars(error)["step"] = name
        return error

    def _note(self, progress: Progress) -> None:
        self._progress = progress
        usage = exact.dumps(self.usage) if self.usage else None
        self._step.begun = self._step.entry.next("begun", exact.dumps(progress), usage)
        self.replay.store(self._step.begun)

    async def _end_artifacts(self, *, unused: bool) -> None:
        """With `unused`, those that only an earlier attempt wrote are emptied."""
        updates = [self._chunk(self._written, "", append=True)] if self._text_is_open else []
        if unused:
            updates += [self._chunk(each + 1, "") for each in range(self._written, self._progress.artifacts)]
        self._text_is_open = False
        if updates:
            with suppress(BadReply):  # The turn is failing for it already.
                await self._emit(updates)

    async def _emit(self, updates: list[ArtifactUpdate]) -> None:
        backend = self.replay.link.backend

        async def emit() -> None:
            backend.end_text()  # What the function writes after this step must come after it.
            for update in updates:
                await backend.emit(update)

        if updates:
            await self.replay.link.on_hub(emit())

    def _chunk(self, number: int, text: str, *, append: bool = False) -> ArtifactUpdate:
        return ArtifactUpdate(Artifact(self.artifact_id(number), (TextPart(text),)), append, True)

    def artifact_id(self, number: int) -> str:
        return f"step-{self.key[:16]}-{number}"
