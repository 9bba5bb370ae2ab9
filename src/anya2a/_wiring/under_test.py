"""A hub for a user's tests: a scratch log, a given caller, skipped sleeps, and the agent's exceptions raised."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from anya2a._api.connection import ForCaller, for_everyone
from anya2a._backends.function.targets import Servable
from anya2a._config.files import no_config
from anya2a._hub.agents.sources import Source
from anya2a._hub.run import Run, Work
from anya2a._hub.scheduler import Options
from anya2a._hub.tasks import HubTasks
from anya2a._hub.under_test import UnderTest
from anya2a._model.access import Principal
from anya2a._model.errors import Failure, Mismatch
from anya2a._model.task import Send, StreamEvent, Task
from anya2a._wiring.agents import function_source, source_of
from anya2a._wiring.hub import open_hub
from anya2a._wiring.targets import label_of
from anya2a._wiring.words import provider_for

#: Seconds. A turn that was made to crash is found within a twentieth of it, and one that does not match fails after it.
_LEASE = 0.5
_LOOKS = 40


class _Raising:
    """An agent's tasks. A turn that raised raises for its caller too."""

    def __init__(self, tasks: HubTasks, runs: Mapping[str, Run]) -> None:
        self._tasks, self._runs = tasks, runs
        self.card, self.capabilities, self.history = tasks.card, tasks.capabilities, tasks.history
        self.get, self.list, self.cancel, self.watch = tasks.get, tasks.list, tasks.cancel, tasks.watch

    async def stream(self, request: Send) -> AsyncGenerator[StreamEvent]:
        task_id = ""
        async with aclosing(self._tasks.stream(request)) as events:
            async for event in events:
                task_id = event.id if isinstance(event, Task) else task_id
                yield event
        run = self._runs.get(task_id)
        # A person would not answer a question before its function is suspended.
        for _ in range(_LOOKS if run and run.record.durable else 0):
            if run and not run.turn.over:
                await asyncio.sleep(0.005)
        if run and (error := run.exception):
            # An error of anya2a's that the function let out is wrapped on its way to the hub.
            raise (isinstance(error, Failure) and not isinstance(error, Mismatch) and error.__cause__) or error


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
    with tempfile.TemporaryDirectory(prefix="anya2a-test-") as folder:
        async with open_hub(Path(folder) / "test.db", sources, options, flush=False, others=no_config) as hub:
            view = hub.as_(principal)
            yield for_everyone(_Raising(view.tasks((await view.find(name))[0], outside=True), runs))


def _source(name: str, agent: Servable | str) -> Source:
    if isinstance(agent, str):
        return source_of(provider_for(f"{name}={agent}"), no_config())
    return function_source(name, agent)
