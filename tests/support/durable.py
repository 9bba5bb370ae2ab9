"""Durable functions on hubs in the test's process, which can be made to die as a process does."""

import asyncio
from contextlib import asynccontextmanager, suppress

from anya2a._api.connection import connection_to
from anya2a._config.files import no_config
from anya2a._hub.scheduler import Options
from anya2a._model.access import MACHINE_USER
from anya2a._model.errors import StorageError
from anya2a._model.phases import Phase
from anya2a._model.task import ArtifactUpdate, StatusUpdate
from anya2a._wiring.agents import function_source
from anya2a._wiring.hub import open_hub
from tests.support.hubs import until

LEASE = 0.4


class Process:
    """A hub whose agent `main` is the one that tests call."""

    def __init__(self, hub, principal):
        self.hub, self.view = hub, hub.as_(principal)
        self.tasks = self.view.tasks("main/default", outside=True)
        self.agent = connection_to(self.tasks)
        self.ask = self.agent.ask

    async def start(self, text="go", **options):
        stream = self.agent.stream(text, **options)
        await anext(stream)
        await stream.aclose()
        return stream.reply.task_id

    async def end_of(self, task_id):
        """The whole task, once it has ended or asks something."""
        stream = self.agent.watch(task_id)
        async with asyncio.timeout(30):
            async for _ in stream:
                pass
        return stream.reply

    async def record(self, task_id):
        return await self.hub.log.task(task_id)

    async def suspended(self, task_id):
        async def is_suspended():
            record = await self.record(task_id)
            return record.phase is Phase.SUSPENDED and not record.holder and record

        return await until(is_suspended)

    async def family(self, task_id):
        return await self.hub.log.steps.descendants(await self.record(task_id))

    async def tree(self, task_id):
        return await self.view.tree(await self.record(task_id))

    async def said(self, task_id):
        """The text of each event that has any."""
        events = [event for batch in await self.hub.log.batches(task_id, 0) for event in batch.events]
        updates = [each for each in events if isinstance(each, ArtifactUpdate | StatusUpdate)]
        holders = [each.artifact if type(each) is ArtifactUpdate else each.status.message for each in updates]
        return [each.text for each in holders if each and each.text]

    async def die(self):
        """Nothing more reaches the log, and the lease is left to run out."""
        database, scheduler = self.hub.log.database, self.hub.scheduler
        await database.write(lambda _: None)

        def refuse(works):
            return [StorageError("dead") for _ in works]

        database._commit = refuse
        await self.hub.background.aclose()
        scheduler.closing = True
        scheduler.lease._ended.set()
        for run in scheduler.runs.values():
            run.turn.stop()
        for supervisor in scheduler._supervisors:
            supervisor.cancel()
        await asyncio.gather(*scheduler._supervisors, return_exceptions=True)
        await scheduler.background.aclose()


@asynccontextmanager
async def process(db, main, *, principal=MACHINE_USER, most_running=None, deadline=None, access=None, **others):
    sources = [function_source(name, function) for name, function in {"main": main, **others}.items()]
    sources[0].agents["main/default"].deadline = deadline
    sources[0].access = access or sources[0].access
    options = Options(recover=True, lease=LEASE, most_running=most_running)
    with suppress(StorageError):
        async with open_hub(db, sources, options, flush=False, others=no_config) as hub:
            yield Process(hub, principal)


class Gate:
    """Holds code up until the test opens it, and tells the test when code has got there."""

    def __init__(self):
        self.reached, self.is_open = 0, False

    async def __call__(self):
        self.reached += 1
        while not self.is_open:
            await asyncio.sleep(0.005)

    async def until_reached(self, times=1):
        async def check():
            return self.reached >= times

        await until(check)


async def across_a_crash(db, main, gate, *, then=None, **others):
    """Kill a function's process at the gate, and let another finish. Gives the reply, and all that was said."""
    async with process(db, main, **others) as first:
        task_id = await first.start()
        await gate.until_reached()
        await asyncio.sleep(0.05)
        await first.die()
    gate.is_open = True
    async with process(db, then or main, **others) as second:
        return await second.end_of(task_id), await second.said(task_id)
