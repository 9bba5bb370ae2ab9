"""The one place where turns start: accepted messages, queued turns, and those whose process is gone.

A task is claimed by the same asyncio task that then runs it, so a caller that goes away cannot leave a claimed task
with nothing working on it.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.audit import Audit
from anya2a._hub.background import Background
from anya2a._hub.events import snapshots
from anya2a._hub.events.feed import Feeds
from anya2a._hub.events.journal import appending
from anya2a._hub.events.stamps import saying, stamped
from anya2a._hub.lease import Lease
from anya2a._hub.limits import TaskLimits
from anya2a._hub.replays import Replays
from anya2a._hub.run import UNCONFIRMED, Run, Work, interruption
from anya2a._hub.steps import Children
from anya2a._hub.under_test import UnderTest
from anya2a._model import origin
from anya2a._model.access import Access, Principal, came_by_gateway
from anya2a._model.content import Message
from anya2a._model.errors import Declined, Error, StorageError, TaskNotFound, UsageError
from anya2a._model.hosts import is_url
from anya2a._model.interfaces import BackendTurn
from anya2a._model.phases import Move, Phase, after
from anya2a._model.stored import Cap, Record
from anya2a._model.task import SETTLED, TERMINAL, LogEvent, Send, State, StatusUpdate
from anya2a._model.trace import TRACE_HEADERS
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
_ENDED_BADLY = TERMINAL - {State.COMPLETED}

_Claiming = Callable[[], Awaitable[Claim | Conflict | Cap | None]]
#: Runs a turn. A gateway wraps the usual one, to count and trace them.
Supervise = Callable[[Run, Work], Awaitable[None]]
#: Makes an agent that the hub does not serve, from what a turn calls it. It raises UsageError if it cannot.
MakeAgent = Callable[[object], Awaitable[tuple[Hosted, Access]]]


class Options(Struct, frozen=True, kw_only=True):
    #: The hub takes over every lapsed task of its agents, and not only those that it is asked about.
    recover: bool
    #: The process is a program or a bridge, which may end at any moment, and has its user's folder and variables.
    is_program: bool = False
    #: The log is the user's default one, which unrelated projects share.
    shared_log: bool = False
    #: Seconds. It is as long as a task waits after a crash, and a live process is seldom paused for longer.
    lease: float = 10.0
    limits: TaskLimits = TaskLimits()
    #: The accounts and groups that may see and cancel every task.
    operators: frozenset[str] = frozenset()
    supervise: Supervise = Run.supervise
    under_test: UnderTest | None = None


class Scheduler:
    def __init__(
        self,
        log: Log,
        agents: Directory,
        children_of: Callable[[Record, int | None], Children],
        make_agent: MakeAgent,
        options: Options,
    ) -> None:
        self.log = log
        self.agents = agents
        self.children_of, self.make_agent, self.under_test = children_of, make_agent, options.under_test
        self.background = Background()
        self.recovers, self.shared_log = options.recover, options.shared_log
        self._is_program = options.is_program
        #: The agents that had been passed through when this process was started.
        self.depth = origin.depth_of_process(os.environ)
        self._loop = asyncio.get_running_loop()
        self.feeds = Feeds(log)
        self.runs: dict[str, Run] = {}
        #: The agents that turns have made for their children, by the child's id.
        self.made_for: dict[str, Hosted] = {}
        #: Set and cleared each time that a turn stops counting toward its account's limit.
        self.run_ended = asyncio.Event()
        self.closing = False
        self.limits, self.operators = options.limits, options.operators
        self.audit = Audit(log, self.background)
        self._replays = Replays(agents, self.runs, options.lease)
        self._supervise = options.supervise
        self._running = dict[str, int]()
        self._supervisors: dict[asyncio.Task[None], Hosted] = {}
        self.lease = Lease(log, options.lease, lambda: bool(self._supervisors))

    def turns_of(self, provider: str) -> list[asyncio.Task[None]]:
        """What is running a turn of this provider's agents, or is about to."""
        return [each for each, hosted in self._supervisors.items() if hosted.id.partition("/")[0] == provider]

    def agent_for(self, record: Record) -> Hosted | None:
        """The task's agent, if this process has it and could carry the task on."""
        hosted = self.made_for.get(record.id) or self.agents.get(record.agent)
        if hosted is None or not hosted.owns(record.project, record.definition, self.shared_log):
            return None
        try:
            if hosted.traits.resumes or record.durable or record.phase is Phase.QUEUED:
                hosted.agent()
        except UsageError:
            return None  # Such as for want of a variable. The task can wait for that; failing it would lose it.
        return hosted

    def takes_unasked(self, record: Record) -> bool:
        """A program does not begin or replay the turns of a gateway's callers. A gateway is the place for those."""
        runs_code = record.durable or record.phase is Phase.QUEUED
        return self.recovers and not (self._is_program and runs_code and came_by_gateway(record.principal))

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
                        if any(map(_may_leave_line, events)):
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
    ) -> asyncio.Future[Run | Conflict | Cap | None]:
        """Claim a task and run it. A turn that is `new` is refused if its owner is at its limit."""
        # The log counts the turns of all processes. Only this count has the threads that a cancel could not stop.
        if new and (most := self.limits.of_account(owner)) and self._running.get(owner, 0) >= most:
            raise Cap("account", owner, most).refusal()
        self.check_open()
        self._running[owner] = self._running.get(owner, 0) + 1
        started: asyncio.Future[Run | Conflict | Cap | None] = self._loop.create_future()
        supervisor = self._loop.create_task(
            self._run(hosted, owner, claiming, work, request, started), name="anya2a-run"
        )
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
        started: asyncio.Future[Run | Conflict | Cap | None],
    ) -> None:
        run = None
        try:
            self.lease.keep()
            if not isinstance(claim := await claiming(), Claim):
                if not started.done():
                    started.set_result(claim)
                return
            del claiming  # It holds the message's JSON, which may be large, and the turn may last for days.
            if claim.record.durable:
                TRACE_HEADERS.set(claim.record.replayed_with.trace or None)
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
                run.turn.unstoppable.clear()  # A canceled task's traceback holds the run, which would hold the task.
            else:
                self._count_out(owner)
        if run.settled and (run.record.parent or run.settled in _ENDED_BADLY):
            self.background.start(self._tell_family(run.record, run.settled), "family")
        if run.given_up:
            await run.stop_elsewhere()
        elif run.settled is None and not (self.closing or run.suspended):
            with suppress(StorageError):
                await self.log.let_go(run.record)

    def _count_out(self, owner: str) -> None:
        if others := self._running.pop(owner) - 1:
            self._running[owner] = others
        self.run_ended.set()
        self.run_ended.clear()

    async def advance(self, record: Record) -> Run | None:
        """Do what is due for a task that no living process holds. None if this process is not the one to run it."""
        is_held = record.id in self.runs or (record.holder and not record.lapsed)
        if is_held or self.closing or record.phase is Phase.ENDED:
            return None
        hosted = self.agent_for(record)
        if record.due is not None and record.due < self.log.now():
            await self.end_idle(record, saying(State.FAILED, _NOT_TAKEN))
        elif hosted is None and record.cancel:
            lives_on = record.phase is not Phase.QUEUED and await self.log.saved(record.id)
            await self.end_idle(record, saying(State.CANCELED, UNCONFIRMED if lives_on else None))
        elif hosted and (record.cancel or record.lapsed or record.due or record.is_woken(self.log.now())):
            return await self._take(record, hosted)
        return None

    async def advance_by_id(self, task_id: str) -> None:
        """Sooner than the next sweep would."""
        with suppress(StorageError, Declined):
            if (record := await self.log.task(task_id)) and self.agent_for(record):
                await self.advance(record)

    def attend(self, record: Record) -> None:
        """Act on a task's inbox if it runs here, and otherwise start it if it is due."""
        if run := self.runs.get(record.id):
            run.notice(record)
        elif record.cancel or record.lapsed or record.is_woken(self.log.now()):
            self.background.start(self.advance_by_id(record.id), "advance")

    async def _take(self, record: Record, hosted: Hosted) -> Run | None:
        wanted, change, begun = self.held_here(record, hosted), None, record.phase is not Phase.QUEUED
        resumes = begun and bool(record.durable or (record.phase is Phase.RUNNING and hosted.traits.resumes))
        work: Work = None
        caps = [] if record.cancel or record.lapsed or record.parent else self.limits.of_turn(record.principal, hosted)
        if resumes and not record.durable:
            work = hosted.agent().resume
        elif record.cancel:
            pass
        elif not resumes:
            work = partial(_end_interrupted, hosted) if begun else hosted.run
            wanted = wanted if begun or hosted.is_durable() else replace(wanted, durable=None)
        else:
            wanted = replace(wanted, crashes=record.crashes + record.lapsed)
            is_full = any(cap.of == "account" and self._running.get(record.owner, 0) >= cap.most for cap in caps)
            if is_full or not self._replays.may_begin(wanted):
                return None
            work = partial(self._replays.replay, wanted, hosted)
            if record.phase is Phase.SUSPENDED and record.question is None:
                change = Append(record.head, phase=after(record.phase, Move.CONTINUE))
        claiming = partial(self.log.claim, record, wanted, change, caps if record.durable else ())
        request = await snapshots.request_of(self.log, record)
        if not isinstance(run := await self.start(hosted, record.owner, claiming, work, request, new=False), Run):
            return None
        run.inherited = resumes
        return run

    async def _tell_family(self, record: Record, state: State) -> None:
        """The commit that settled the task has marked them. This spares them the wait for a sweep."""
        with suppress(StorageError):
            if state in _ENDED_BADLY:
                for descendant in await self.log.steps.descendants(record):
                    self.attend(descendant)
            parent = record.parent and record.parent not in self.runs and await self.log.task(record.parent)
            if parent and (self.takes_unasked(parent) or parent.id in self.feeds.open) and self.agent_for(parent):
                with suppress(Declined):
                    await self.advance(parent)

    def post_cancel(self, task_id: str) -> asyncio.Future[None]:
        def tell_holder(posting: asyncio.Future[None]) -> None:
            if not posting.exception() and (run := self.runs.get(task_id)):
                run.notice(replace(run.record, cancel=True, answered=False))

        posting = self.log.post_cancel(task_id)
        posting.add_done_callback(tell_holder)  # Even if the caller has gone by then.
        return asyncio.shield(posting)

    async def close_when_idle(self, hosted: Hosted) -> None:
        """For an agent that a turn made. Its tasks get a moment to begin stopping, as when that turn was canceled."""
        try:
            await asyncio.sleep(self.lease.seconds / 5)
            while turns := [each for each, theirs in self._supervisors.items() if theirs is hosted]:
                await asyncio.wait(turns)
        finally:
            self.made_for = {task_id: each for task_id, each in self.made_for.items() if each is not hosted}
            await hosted.close()

    def held_here(self, record: Record, hosted: Hosted) -> Record:
        return replace(record, holder=self.lease.holder, definition=hosted.definition, project=hosted.project, due=None)

    async def end_idle(self, record: Record, outcome: StatusUpdate) -> None:
        """End a task that no living process holds, unless it has moved on since the record was read."""
        posted = await self.log.posted_answer(record.id) if record.answered else None
        unread = read_events(b"[%b]" % posted[1]) if posted else []
        ended = after(record.phase, Move.END)
        change = Append(record.head, phase=ended, settles=True, leaves_line=True, takes_answer=bool(unread))
        change.undelivered = record.phase is Phase.QUEUED and outcome.status.state is State.FAILED
        for event in (*unread, stamped(outcome, record, self.log.now())):
            appending(change, event)
        if await self.log.claim(record, replace(record, due=None), change) and (feed := self.feeds.open.get(record.id)):
            feed.publish(change.head, change.events)

    async def cancel_orphan(self, record: Record) -> None:
        """Its agent is made again if its address or its name is enough, so that the agent is told."""
        with suppress(Error):
            hosted, _ = await self.make_agent(record.definition if is_url(record.definition) else record.agent)
            self.made_for[record.id] = hosted
            self.background.start(self.close_when_idle(hosted), "close")
        await self.advance(record)

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Stop running turns without cancelling their tasks, and release the lease.

        A turn that another process can take is left at once, or if it is durable, once its running steps have ended.
        The others get `seconds`, then fail as interrupted.
        """
        if self.closing:
            return
        self.closing = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._supervisors and loop.time() < deadline + _LAST_WRITES:
            for run in self.runs.values():
                run.begin_no_step()
                if run.can_be_left:
                    run.leave()
                elif loop.time() >= deadline:
                    run.interrupt()
            await asyncio.wait(self._supervisors, timeout=0.05)
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        await self.background.aclose()
        loop.call_later(1, self.log.database.stop_waiting)  # Another program may hold the write lock for any time.
        await self.audit.store_refusals()
        with suppress(StorageError):  # The lease then runs out by itself.
            await self.lease.end()
        self.feeds.close()


async def _end_interrupted(hosted: Hosted, turn: BackendTurn) -> None:
    await turn.emit(interruption(hosted))


def _may_leave_line(event: LogEvent) -> bool:
    return type(event) is StatusUpdate and (event.status.state in SETTLED or event.status.message is None)


def _closing() -> Declined:
    return Declined("down", "The gateway is shutting down. Send the message again.", retry_after=1)
