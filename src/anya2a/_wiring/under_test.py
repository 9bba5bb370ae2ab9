"""A hub for a user's tests: a scratch log, a given caller, skipped sleeps, and the agent's exceptions raised."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from anya2a._api.connection import ForCaller, for_everyone
from anya2a._backends.function.targets import Servable
from anya2a._config.files import no_config
from anya2a._hub.admission import working
from anya2a._hub.agents.sources import Source
from anya2a._hub.run import Run, Work
from anya2a._hub.scheduler import Options, Scheduler
from anya2a._hub.tasks import HubTasks
from anya2a._hub.under_test import UnderTest
from anya2a._model.access import Principal
from anya2a._model.content import OWN_KEY, DataPart
from anya2a._model.errors import Failure, Mismatch, UsageError
from anya2a._model.steps import progress_in
from anya2a._model.stored import reply_begins
from anya2a._model.task import Send, StreamEvent, Task
from anya2a._wiring.agents import function_source, source_of
from anya2a._wiring.hub import open_hub
from anya2a._wiring.targets import label_of
from anya2a._wiring.words import provider_for

#: Seconds. A turn that was made to crash is found within a twentieth of it, and one that does not match fails after it.
_LEASE = 0.5
_LOOKS, _LOOK = 40, 0.005
#: In place of an answer, it has the question's timeout run out. The agent never sees it.
SILENCE = DataPart({OWN_KEY: "silence"})


class _Raising:
    """An agent's tasks. A turn that raised raises for its caller too."""

    def __init__(self, tasks: HubTasks, runs: Mapping[str, Run], scheduler: Scheduler, test: UnderTest) -> None:
        self._tasks, self._runs, self._scheduler, self._test = tasks, runs, scheduler, test
        self.card, self.capabilities, self.history = tasks.card, tasks.capabilities, tasks.history
        self.get, self.list, self.cancel, self.watch = tasks.get, tasks.list, tasks.cancel, tasks.watch

    async def stream(self, request: Send) -> AsyncGenerator[StreamEvent]:
        task_id, take = "", self._time_out if request.message.parts == (SILENCE,) else self._tasks.stream
        async with aclosing(take(request)) as events:
            async for event in events:
                task_id = event.id if isinstance(event, Task) else task_id
                yield event
        run = await self._at_rest(task_id)
        if run and (error := run.exception):
            # An error of anya2a's that the function let out is wrapped on its way to the hub.
            raise (isinstance(error, Failure) and not isinstance(error, Mismatch) and error.__cause__) or error

    async def _at_rest(self, task_id: str) -> Run | None:
        """A person would not answer a question before its function is suspended."""
        run = self._runs.get(task_id)
        for _ in range(_LOOKS if run and run.record.durable else 0):
            if run and not run.turn.over:
                await asyncio.sleep(_LOOK)
        return run

    async def _time_out(self, request: Send) -> AsyncGenerator[StreamEvent]:
        """Skips from one of the task's waits to the next until the question is closed, and gives what follows it."""
        scheduler, log, question = self._scheduler, self._scheduler.log, request.question
        record = await self._tasks.record(request.message.task_id or "")
        entries = await log.steps.of_turn(record.id, record.turn)
        asks = [progress_in(each) for each in entries if each.kind == "ask" and each.state == "begun"]
        until = next((each.until for each in asks if each.question == question), None)
        if until is None:
            raise UsageError("None in answers stands for a timeout that runs out, and this question has no timeout.")
        asked = replace(record, head=reply_begins(question, record.head))
        while record.question == question:
            if run := scheduler.runs.get(record.id):
                if not run.turn.over:  # It stays in memory. Woken with no answer, its `ask` gives None.
                    self._test.skip_to(until, log.now())
                    run.turn.questions.notice_answer(question)
            elif record.wake:
                self._test.skip_to(record.wake, log.now())
                await scheduler.advance(replace(record, wake=0))
            await asyncio.sleep(_LOOK)
            await self._at_rest(record.id)
            record = await self._tasks.record(record.id)
        yield await working(log, asked)
        async with aclosing(self._tasks.watch(record.id, after=asked.head)) as events:
            await anext(events)  # The task as it was when it asked.
            async for event in events:
                yield event


@asynccontextmanager
async def tasks_under_test(
    agent: Servable, others: Mapping[str, Servable | str], principal: Principal, test: UnderTest
) -> AsyncIterator[ForCaller]:
    """Neither the user's config nor the user's log is read."""
    runs: dict[str, Run] = {}

    async def supervise(run: Run, work: Work) -> None:
        runs[run.record.id] = run
        await run.supervise(work)

    name = label_of(agent)
    sources = [_source(each, what) for each, what in {**others, name: agent}.items()]
    options = Options(recover=True, lease=_LEASE, supervise=supervise, under_test=test)
    quiet = nullcontext() if test.crash_after is None else _unlogged(runs)
    with quiet, tempfile.TemporaryDirectory(prefix="anya2a-test-") as folder:
        async with open_hub(Path(folder) / "test.db", sources, options, flush=False, others=no_config) as hub:
            view = hub.as_(principal)
            tasks = view.tasks((await view.find(name))[0], outside=True)
            yield for_everyone(_Raising(tasks, runs, hub.scheduler, test))


@contextmanager
def _unlogged(runs: Mapping[str, Run]) -> Iterator[None]:
    """The test is given its own agent's error. A child's is still logged, since nothing else tells of it."""

    def is_news(line: logging.LogRecord) -> bool:
        run = runs.get(str(line.args[0])) if isinstance(line.args, tuple) and line.args else None
        return line.levelno < logging.ERROR or run is None or run.record.parent is not None

    logger = logging.getLogger("anya2a.turns")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


def _source(name: str, agent: Servable | str) -> Source:
    if isinstance(agent, str):
        return source_of(provider_for(f"{name}={agent}"), no_config())
    return function_source(name, agent)
