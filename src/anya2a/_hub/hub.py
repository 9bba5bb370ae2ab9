"""The hub: it starts turns, takes over those whose process is gone, and hands over its own when it stops."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from anya2a._hub import snapshots
from anya2a._hub.directory import Directory
from anya2a._hub.feed import Feeds
from anya2a._hub.journal import appending
from anya2a._hub.lease import LEASE_SECONDS, Lease
from anya2a._hub.run import INTERRUPTED, Hosted, Run, Work
from anya2a._hub.stamps import new_id, placed, saying, stamped
from anya2a._model.errors import Problem, StorageError, UsageError
from anya2a._model.fold import fold
from anya2a._model.interfaces import Tasks, Turn
from anya2a._model.task import PAUSED, LogEvent, Send, State, StatusUpdate, Task
from anya2a._store.log import Log
from anya2a._store.records import Append, Claim, Context, Record, check_id

logger = logging.getLogger("anya2a")

_NOT_TAKEN = (
    "This conversation is kept on another host, and no process there took the message, so it was not run."
    " Send it again when that host is back, or start a new conversation."
)

#: Seconds that turns which cannot be resumed get to finish at shutdown. Docker kills after 10.
DRAIN_SECONDS = 5.0
_LAST_WRITES = 4.0

_Claiming = Callable[[], Awaitable[Claim | None]]


class Closing(Problem):
    """The hub is shutting down, and accepts no new turn."""

    def __init__(self) -> None:
        super().__init__(503, "The gateway is shutting down. Send the message again.", {"Retry-After": "1"})


class Busy(Problem):
    """The owner is at one of its limits."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(429, message, {"Retry-After": str(retry_after)})


class Hub:
    def __init__(
        self,
        log: Log,
        agents: Directory,
        view: Callable[["Hub", str, str], Tasks],
        lease: float = LEASE_SECONDS,
    ) -> None:
        self.log = log
        self.agents = agents
        agents.personas = log.personas
        self.feeds = Feeds(log)
        self.lease = Lease(log, lease)
        self.runs: dict[str, Run] = {}
        self.closing = False
        #: The most turns that one owner may have running here.
        self.most_running: int | None = None
        #: Runs each turn. A gateway wraps it, to count and trace them.
        self.supervise: Callable[[Run, Work], Awaitable[None]] = Run.supervise
        self._running = Counter[str]()
        self._view = view
        self._supervisors: dict[asyncio.Task[None], Hosted] = {}

    def turns_of(self, provider: str) -> list[asyncio.Task[None]]:
        """What is running a turn of this provider's agents, or is about to."""
        return [each for each, hosted in self._supervisors.items() if hosted.id.startswith(f"{provider}/")]

    def same_agent(self, record: Record) -> Hosted | None:
        """Our agent for a task, if we define it as the process that ran the task did."""
        hosted = self.agents.get(record.agent)
        if hosted is None or hosted.definition != record.definition:
            return None
        try:
            if hosted.agent.resumes:
                hosted.agent.prepare()
        except UsageError:
            return None  # Such as for want of a variable. The task can wait for that; failing it would lose it.
        return hosted

    # Each of these returns None if another caller or process got to the task first.

    async def begin(self, hosted: Hosted, owner: str, request: Send) -> tuple[Run | None, Task] | None:
        """Accept a message as a new task. Returns its run, if that is here, and the task as it was committed."""
        now, context_id = self.log.now(), request.message.context_id
        check_id(context_id, "a context's id")
        check_id(request.task_name, "a task's id")
        record = Record(
            new_id(), owner, hosted.id, context_id or new_id(), request.task_name, hosted.definition,
            State.SUBMITTED, updated=now, started=now, turn=1, holder=self.lease.holder, epoch=1, head=2,
        )  # fmt: skip
        change, send, events = _opening(record, 0, request, State.SUBMITTED, now)
        record = replace(record, updated=change.updated)
        task = replace(fold(events, snapshots.blank(record.id, record.context_id)), cursor=2)
        bound = bool(context_id) and hosted.agent.host_bound
        create = partial(self.log.create, first=change, new_context=not context_id, bound=bound)
        if bound and (home := await self.log.context_definition(record)) and home != hosted.definition:
            return (None, task) if await create(replace(record, definition=home, holder=await self._offer())) else None
        run = await self._start(hosted, partial(create, record), hosted.agent.run, send, owner)
        return (run, task) if run else None

    async def answer(self, hosted: Hosted, record: Record, request: Send) -> tuple[Run | None, Task] | None:
        """Accept a message as the next turn of a paused task."""
        before = await snapshots.snapshot(self.log, record)
        change, send, events = _opening(record, record.head, request, State.WORKING, self.log.now())
        task = replace(fold(events, before), cursor=change.head)
        if record.definition != hosted.definition and hosted.agent.host_bound:
            return (None, task) if await self.log.claim(record, await self._offer(), change) else None
        ours = replace(record, definition=hosted.definition)
        claiming = partial(self.log.claim, ours, self.lease.holder, change, bound=hosted.agent.host_bound)
        run = await self._start(hosted, claiming, hosted.agent.run, send, record.owner)
        return (run, task) if run else None

    async def take_offer(self, record: Record) -> None:
        """Run a turn that another host accepted, if its conversation is kept here."""
        if hosted := self.same_agent(record):
            request = await snapshots.request_of(self.log, record)
            claiming = partial(self.log.claim, record, self.lease.holder, bound=True)
            with suppress(Busy):
                await self._start(hosted, claiming, hosted.agent.run, request, record.owner)

    async def take_over(self, record: Record) -> Run | None:
        """Resume a lapsed turn if its backend can, and otherwise end it."""
        if record.offered:
            await self._end_idle(record, saying(State.FAILED, _NOT_TAKEN))
            return None
        hosted = self.same_agent(record)
        if hosted is None or record.id in self.runs or self.closing:
            return None
        resumes = hosted.agent.resumes and record.state not in PAUSED
        claiming = partial(self.log.claim, record, self.lease.holder)
        request = await snapshots.request_of(self.log, record)
        run = await self._start(hosted, claiming, hosted.agent.resume if resumes else _end_interrupted, request)
        if run:
            run.inherited = resumes
        return run

    async def cancel_idle(self, record: Record) -> None:
        """Cancel a task that no process is running, whether or not its agent can be told."""
        told = not record.saved  # With nothing saved, nothing lives on outside this log.
        with self.feeds.using(record.id) as feed:
            if not told and (hosted := self.same_agent(record)):
                claim, request = Claim(record, Context(record.id)), await snapshots.request_of(self.log, record)
                told = await Run(self.log, feed, hosted, claim, request, self._find).stop_elsewhere()
            note = None if told else "Canceled in the log. The agent did not confirm that it stopped."
            await self._end_idle(record, saying(State.CANCELED, note))

    async def _end_idle(self, record: Record, outcome: StatusUpdate) -> None:
        change = Append(record.head, settles=True)
        event = appending(change, stamped(outcome, record, self.log.now()))
        if await self.log.claim(record, self.lease.holder, change) and (feed := self.feeds.open.get(record.id)):
            feed.publish(change.head, [event])

    async def _offer(self) -> str:
        if self.closing:
            raise Closing
        return await self.lease.offer()

    def _start(
        self, hosted: Hosted, claiming: _Claiming, work: Work, request: Send, sender: str | None = None
    ) -> asyncio.Future[Run | None]:
        """The supervisor makes the claim, so a caller that goes away cannot leave a claimed task unrun."""
        if sender and self.most_running and self._running[sender] >= self.most_running:
            raise Busy(f"You have {self.most_running} tasks running, which is the limit.")
        if self.closing:
            raise Closing
        started: asyncio.Future[Run | None] = asyncio.get_running_loop().create_future()
        supervisor = asyncio.create_task(self._supervise(hosted, claiming, work, request, started), name="anya2a-run")
        self._supervisors[supervisor] = hosted
        supervisor.add_done_callback(self._supervisors.pop)
        if sender and self.most_running:
            self._running[sender] += 1
            supervisor.add_done_callback(lambda _: self._ended(sender))
        return started

    def _ended(self, sender: str) -> None:
        self._running[sender] -= 1
        if not self._running[sender]:
            del self._running[sender]

    async def _supervise(
        self, hosted: Hosted, claiming: _Claiming, work: Work, request: Send, started: asyncio.Future[Run | None]
    ) -> None:
        self.lease.keep()
        try:
            claim = await claiming()
        except StorageError as error:
            logger.error("%s", error.message)
            error.unsent = True
            if not started.done():
                started.set_exception(error)
            return
        if claim is None:
            if not started.done():
                started.set_result(None)
            return
        task_id = claim.record.id
        with self.feeds.using(task_id) as feed:
            run = self.runs[task_id] = Run(self.log, feed, hosted, claim, request, self._find)
            feed.writers += 1
            feed.publish(claim.record.head, [])
            if not started.done():
                started.set_result(run)
            try:
                await self.supervise(run, work)
            finally:
                feed.writers -= 1
                feed.wake()
                if self.runs.get(task_id) is run:
                    del self.runs[task_id]
            if run.given_up:
                await run.stop_elsewhere()

    async def _find(self, name: str, owner: str) -> Tasks | None:
        found = await self.agents.find(name, owner)
        return self._view(self, found[0], owner) if len(found) == 1 else None

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Stop running turns without cancelling their tasks, and release the lease.

        A turn that can be resumed is left at once. The others get `seconds` to finish, then fail as interrupted.
        """
        if self.closing:
            return
        self.closing = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._supervisors and loop.time() < deadline + _LAST_WRITES:
            for run in self.runs.values():
                if run.resumable:
                    run.leave()
                elif loop.time() >= deadline:
                    run.interrupt()
            await asyncio.wait(self._supervisors, timeout=0.05)
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        with suppress(StorageError):  # The lease then runs out by itself.
            await self.lease.end()
        self.feeds.close()


def _opening(record: Record, head: int, request: Send, state: State, now: int) -> tuple[Append, Send, list[LogEvent]]:
    """The append that begins a turn, the request as it is stored, and the append's events."""
    change = Append(head)
    send = appending(change, replace(request, message=placed(request.message, record), task_name=None))
    return change, send, [send, appending(change, stamped(saying(state), record, now))]


async def _end_interrupted(turn: Turn) -> None:
    await turn.status(State.FAILED, INTERRUPTED)
