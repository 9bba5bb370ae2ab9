"""The one place where turns start: accepted messages, queued turns, and those whose process is gone.

A task is claimed by the same asyncio task that then runs it, so a caller that goes away cannot leave a claimed task
with nothing working on it.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.events import snapshots
from anya2a._hub.events.feed import Feeds
from anya2a._hub.events.journal import appending
from anya2a._hub.events.stamps import saying, stamped
from anya2a._hub.lease import Lease
from anya2a._hub.run import INTERRUPTED, UNCONFIRMED, Run, Work
from anya2a._model import origin
from anya2a._model.access import Principal
from anya2a._model.content import Message
from anya2a._model.errors import Declined, StorageError, TaskNotFound, UsageError
from anya2a._model.interfaces import Tasks, Turn
from anya2a._model.phases import Move, Phase, after
from anya2a._model.stored import Record
from anya2a._model.task import SETTLED, Send, State, StatusUpdate
from anya2a._store.admissions import Conflict
from anya2a._store.log import Log
from anya2a._store.records import Append, Claim, read_events

_NOT_TAKEN = (
    "This conversation is kept on another host, and no process there took the message, so it was not run."
    " Send it again when that host is back, or start a new conversation."
)

#: Seconds that turns which cannot be resumed get to finish at shutdown. Docker kills after 10.
DRAIN_SECONDS = 5.0
#: Seconds after that for their outcomes to be stored: three for an agent to unwind, and one for the commit.
_LAST_WRITES = 4.0

_Claiming = Callable[[], Awaitable[Claim | Conflict | None]]
#: Runs a turn. A gateway wraps the usual one, to count and trace them.
Supervise = Callable[[Run, Work], Awaitable[None]]


class Options(Struct, frozen=True, kw_only=True):
    #: The hub takes over every lapsed task of its agents, and not only those that it is asked about.
    recover: bool
    #: The log is the user's default one, which unrelated projects share.
    shared_log: bool = False
    #: Seconds. It is as long as a task waits after a crash, and a live process is seldom paused for longer.
    lease: float = 10.0
    #: Turns that one account may have running.
    most_running: int | None = None
    supervise: Supervise = Run.supervise


class Scheduler:
    def __init__(
        self,
        log: Log,
        agents: Directory,
        find: Callable[[str, Principal], Awaitable[Tasks | None]],
        options: Options,
    ) -> None:
        self.log = log
        self.agents = agents
        self.find = find
        self.recovers, self.shared_log = options.recover, options.shared_log
        #: The agents that had been passed through when this process was started.
        self.depth = origin.depth_of_process(os.environ)
        self.feeds = Feeds(log)
        self.runs: dict[str, Run] = {}
        self.closing = False
        self._most_running = options.most_running
        self._supervise = options.supervise
        self._running = Counter[str]()
        self._supervisors: dict[asyncio.Task[None], Hosted] = {}
        self.lease = Lease(log, options.lease, lambda: bool(self._supervisors))

    def turns_of(self, provider: str) -> list[asyncio.Task[None]]:
        """What is running a turn of this provider's agents, or is about to."""
        return [each for each, hosted in self._supervisors.items() if hosted.id.partition("/")[0] == provider]

    def agent_for(self, record: Record) -> Hosted | None:
        """The task's agent, if this process has it and could carry the task on."""
        hosted = self.agents.get(record.agent)
        if hosted is None or not hosted.owns(record.project, record.definition, self.shared_log):
            return None
        try:
            if hosted.traits.resumes or record.phase is Phase.QUEUED:
                hosted.agent()
        except UsageError:
            return None  # Such as for want of a variable. The task can wait for that; failing it would lose it.
        return hosted

    def is_interrupted(self, record: Record) -> bool:
        """Its process is gone, and this one cannot take its place."""
        return record.lapsed and record.id not in self.runs and not self.agent_for(record)

    # What a turn needs

    async def wait_in_line(self, record: Record, place: int) -> None:
        """Following the task ahead also has it taken over, should its process die."""
        before = place
        while ahead := await self.log.ahead_of(record, before):
            if self.is_interrupted(ahead):
                before = ahead.place or 0
                continue
            with suppress(TaskNotFound):
                async with aclosing(self.feeds.follow(ahead.id, ahead.head)) as batches:
                    async for events in batches:
                        if any(type(event) is StatusUpdate and event.status.state in SETTLED for event in events):
                            break
            before = place

    async def conversation(
        self, principal: Principal, hosted: Hosted, context_id: str, enough: int | None = None
    ) -> list[Message]:
        tasks = await self.log.context_sizes(principal.id, hosted.id, context_id)
        seen = [(task_id, size) for task_id, *home, size in tasks if self.shows(principal, hosted, *home)]
        return await snapshots.conversation(self.log, context_id, seen, enough)

    def shows(self, principal: Principal, hosted: Hosted | None, project: str, definition: str) -> bool:
        """Whether an account sees one of its tasks. Callers who did not sign in see only what this gateway serves."""
        if principal.by != "open-gateway":
            return True
        return hosted is not None and (not (self.shared_log and project) or hosted.owns(project, definition, True))

    # Starting

    def check_open(self) -> None:
        if self.closing:
            raise _closing()

    def start(
        self, hosted: Hosted, owner: str, claiming: _Claiming, work: Work, request: Send, *, new: bool
    ) -> asyncio.Future[Run | Conflict | None]:
        """Claim a task and run it. A turn that is `new` is refused if its owner is at its limit."""
        if new and self._most_running and self._running[owner] >= self._most_running:
            raise Declined("busy", f"You have {self._most_running} tasks running, which is the limit.", retry_after=1)
        self.check_open()
        self._running[owner] += 1
        started: asyncio.Future[Run | Conflict | None] = asyncio.get_running_loop().create_future()
        supervisor = asyncio.create_task(self._run(hosted, owner, claiming, work, request, started), name="anya2a-run")
        self._supervisors[supervisor] = hosted

        def forget(done: asyncio.Task[None]) -> None:
            del self._supervisors[done]
            if not started.done():  # It was canceled, perhaps before its first step.
                started.set_exception(_closing())

        supervisor.add_done_callback(forget)
        return started

    async def _run(
        self,
        hosted: Hosted,
        owner: str,
        claiming: _Claiming,
        work: Work,
        request: Send,
        started: asyncio.Future[Run | Conflict | None],
    ) -> None:
        run = None
        try:
            self.lease.keep()
            if not isinstance(claim := await claiming(), Claim):
                if not started.done():
                    started.set_result(claim)
                return
            with self.feeds.using(claim.record.id) as feed:
                run = self.runs[claim.record.id] = Run(self, feed, hosted, claim, request)
                feed.writers += 1
                feed.publish(claim.record.head, [])
                if not started.done():
                    started.set_result(run)
                try:
                    await self._supervise(run, work)
                finally:
                    feed.writers -= 1
                    feed.wake()
                    if self.runs.get(claim.record.id) is run:
                        del self.runs[claim.record.id]
        except StorageError as error:
            if not started.done():
                started.set_exception(error)
            return
        finally:
            if run and run.turn.unstoppable:
                ending = asyncio.gather(*run.turn.unstoppable, return_exceptions=True)
                ending.add_done_callback(lambda _: self._count_out(owner))
            else:
                self._count_out(owner)
        if run.given_up:
            await run.stop_elsewhere()
        elif run.settled is None and not self.closing:
            with suppress(StorageError):
                await self.log.let_go(run.record)

    def _count_out(self, owner: str) -> None:
        self._running[owner] -= 1
        if not self._running[owner]:
            del self._running[owner]

    async def advance(self, record: Record) -> Run | None:
        """Do what is due for a task that no living process holds. None if this process is not the one to run it."""
        if record.id in self.runs or self.closing or (record.holder and not record.lapsed):
            return None
        hosted = self.agent_for(record)
        if record.due is not None and record.due < self.log.now():
            await self.end_idle(record, saying(State.FAILED, _NOT_TAKEN))
        elif hosted is None and record.cancel:
            lives_on = record.phase is not Phase.QUEUED and await self.log.saved(record.id)
            await self.end_idle(record, saying(State.CANCELED, UNCONFIRMED if lives_on else None))
        elif hosted and (record.cancel or record.lapsed or record.due):
            resumes = record.phase is Phase.RUNNING and hosted.traits.resumes
            unstarted = hosted.run if record.phase is Phase.QUEUED else _end_interrupted
            work = hosted.agent().resume if resumes else None if record.cancel else unstarted
            claiming = partial(self.log.claim, record, self.held_here(record, hosted))
            request = await snapshots.request_of(self.log, record)
            if isinstance(run := await self.start(hosted, record.owner, claiming, work, request, new=False), Run):
                run.inherited = resumes
                return run
        return None

    async def post_cancel(self, record: Record) -> None:
        def tell_holder(posting: asyncio.Future[None]) -> None:
            if not posting.exception() and (run := self.runs.get(record.id)):
                run.notice(replace(record, cancel=True, answered=False))

        posting = self.log.post_cancel(record.id)
        posting.add_done_callback(tell_holder)  # Even if the caller has gone by then.
        await asyncio.shield(posting)

    def held_here(self, record: Record, hosted: Hosted) -> Record:
        return replace(record, holder=self.lease.holder, definition=hosted.definition, project=hosted.project, due=None)

    async def end_idle(self, record: Record, outcome: StatusUpdate) -> None:
        """End a task that no living process holds, unless it has moved on since the record was read."""
        posted = await self.log.posted_answer(record.id) if record.answered else None
        unread = read_events(b"[%b]" % posted[1]) if posted else []
        ended = after(record.phase, Move.END)
        change = Append(record.head, phase=ended, settles=True, leaves_line=True, takes_answer=bool(unread))
        change.undelivered = record.phase is Phase.QUEUED and outcome.status.state is State.FAILED
        events = [appending(change, event) for event in (*unread, stamped(outcome, record, self.log.now()))]
        if await self.log.claim(record, replace(record, due=None), change) and (feed := self.feeds.open.get(record.id)):
            feed.publish(change.head, events)

    # On a timer

    async def look_outside(self) -> None:
        """Bring in the events, answers and cancels that other processes have committed."""
        if self.feeds.open and await self.log.database.changed_elsewhere():
            await self.feeds.refresh()
            for record in await self.log.signalled(self.lease.holder) if self.runs else ():
                if run := self.runs.get(record.id):
                    run.notice(record)

    async def sweep(self) -> None:
        """Start what is due, and let go of what another process or a reloaded agent should have."""
        if self.closing or not (self.recovers or self.feeds.open):
            return
        runs = list(self.runs.values())
        held = await self.log.held(self.lease.holder) if runs and self.lease.was_late else None
        for run in runs:
            replaced = run.turn.away and run.can_be_left and self.agent_for(run.record) not in (None, run.hosted)
            if replaced or (held is not None and run.record.id not in held):
                run.leave()
        ours, interrupted = [], set()
        for record in await self.log.due():
            if record.due is not None and record.due < self.log.now():
                ours.append(record)
            elif self.is_interrupted(record):
                interrupted.add(record.id)
            elif (self.recovers or (record.id in self.feeds.open and not record.due)) and self.agent_for(record):
                ours.append(record)
        self.feeds.set_abandoned(interrupted)
        await asyncio.gather(*map(self.advance, ours))

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Stop running turns without cancelling their tasks, and release the lease.

        A turn that another process can take is left at once. The others get `seconds`, then fail as interrupted.
        """
        if self.closing:
            return
        self.closing = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._supervisors and loop.time() < deadline + _LAST_WRITES:
            for run in self.runs.values():
                if run.can_be_left:
                    run.leave()
                elif loop.time() >= deadline:
                    run.interrupt()
            await asyncio.wait(self._supervisors, timeout=0.05)
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        loop.call_later(1, self.log.database.stop_waiting)  # Another program may hold the write lock for any time.
        with suppress(StorageError):  # The lease then runs out by itself.
            await self.lease.end()
        self.feeds.close()


async def _end_interrupted(turn: Turn) -> None:
    await turn.status(State.FAILED, INTERRUPTED)


def _closing() -> Declined:
    return Declined("down", "The gateway is shutting down. Send the message again.", retry_after=1)
