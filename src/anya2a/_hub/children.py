"""The tasks that a turn makes by calling other agents.

A child is admitted like any message, as its parent's principal and under a key that is made from the parent and the
step, so a replay finds the same child. An agent that the hub does not serve is made for the turn that calls it. Only
that turn can then carry its tasks on, so it is not suspended while it waits for one.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, nullcontext, suppress
from contextvars import copy_context
from functools import partial

import msgspec
from msgspec.structs import replace

from anya2a._hub.admission import Accepted, Admission, Child, working
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.audit import Actor
from anya2a._hub.background import despite_faults
from anya2a._hub.limits import of_agent
from anya2a._hub.scheduler import Scheduler
from anya2a._model.access import allows
from anya2a._model.answer import Answer, Reply
from anya2a._model.card import Card
from anya2a._model.errors import Declined, Error, QuestionClosed, TaskNotFound, UsageError
from anya2a._model.phases import Phase
from anya2a._model.steps import Call, Kept, Progress
from anya2a._model.stored import Cap, Record, reply_begins
from anya2a._model.task import SETTLED, Send, StatusUpdate


class TurnChildren:
    def __init__(self, scheduler: Scheduler, parent: Record, deadline: int | None) -> None:
        self._scheduler, self._log = scheduler, scheduler.log
        self._parent, self._deadline = parent, deadline
        self._made: list[tuple[object, Hosted]] = []
        self._making, self._entering = asyncio.Lock(), asyncio.Lock()
        self._awaited: set[str] = set()

    async def card_of(self, name: str) -> Card | None:
        hosted = await self._served(name)
        return await hosted.agent().card() if hosted else None

    async def admit(self, key: str, call: Call, kept: Kept | None, is_unwanted: Callable[[], bool]) -> Progress:
        """Send the call's message, unless that was done before. `is_unwanted` is asked if this is cancelled."""
        if kept and kept.body:
            return msgspec.json.decode(kept.body, type=Progress)
        hosted = await self._served(call.agent) or await self._make(call.agent)
        request = Send(call.message, key=f"{self._parent.id}/{self._parent.turn}/{key}", question=call.question)
        try:
            async with self._entering if self._caps_for(hosted, beside_others=True) else nullcontext():
                task = (await self._when_there_is_room(hosted, request, kept, is_unwanted)).task
                self._awaited.add(task.id)
        except QuestionClosed as error:
            if not call.forwarded:
                raise
            record = await self._record(error.task_id or "")
            return Progress(child=record.id, cursor=reply_begins(call.question, record.head))
        return Progress(child=task.id, cursor=task.cursor)

    async def adopt(self, call: Call, child: str) -> bool:
        """Have a child carried on here, should it need that. True if its settling would wake a suspended parent."""
        self._awaited.add(child)
        record, scheduler = await self._record(child), self._scheduler
        is_served = await self._served(call.agent) is not None
        if not is_served and record.phase is not Phase.ENDED:
            with suppress(Error):  # Another process may still have it.
                scheduler.made_for[child] = await self._make(call.agent)
        scheduler.attend(record)
        return is_served and record.parent == self._parent.id

    async def reply(self, progress: Progress) -> Reply:
        """How the child's turn ends."""
        child = progress.child or ""
        try:
            while True:
                if reply := await despite_faults(partial(self._follow, child, progress.cursor)):
                    return reply
                await asyncio.sleep(self._scheduler.lease.seconds / 10)  # No living process has its agent yet.
        finally:
            self._awaited.discard(child)

    async def has_settled(self, child: str) -> bool:
        record = await self._record(child)
        return record.phase is Phase.ENDED or (record.question is not None and not record.answered)

    def cancel(self, child: str) -> None:
        posting = self._scheduler.post_cancel(child)
        self._scheduler.background.start(self._see_canceled(child, posting), "cancel")

    def close(self) -> None:
        for _, hosted in self._made:
            self._scheduler.background.start(self._scheduler.close_when_idle(hosted), "close")

    async def _see_canceled(self, child: str, posting: asyncio.Future[None]) -> None:
        await asyncio.wait([posting])
        if posting.exception():
            await despite_faults(partial(self._scheduler.post_cancel, child))
        await self._scheduler.advance_by_id(child)

    async def _when_there_is_room(
        self, hosted: Hosted, request: Send, kept: Kept | None, is_unwanted: Callable[[], bool]
    ) -> Accepted:
        scheduler, actor = self._scheduler, Actor(self._parent.principal)
        while True:
            caps = self._caps_for(hosted, beside_others=not self._awaited.isdisjoint(scheduler.runs))
            terms = Child(self._deadline, caps, kept.id if kept else "", kept.within if kept else [])
            try:
                admission = Admission(scheduler, hosted, actor, partial(self._find, hosted), request, child=terms)
                return await self._accept(admission, is_unwanted)
            except Declined as error:
                if error.reason != "busy" and not self._parent.durable:
                    raise  # The process is closing. A durable turn leaves the call to the next one.
            with suppress(TimeoutError):  # Room may be made on another replica too.
                await asyncio.wait_for(scheduler.run_ended.wait(), scheduler.lease.seconds / 20)

    def _caps_for(self, hosted: Hosted, *, beside_others: bool) -> list[Cap]:
        """A parent that waits does not count, and one child can always run, unless its agent is busy with others."""
        own = self._scheduler.limits.of_caller(self._parent.principal) if beside_others else []
        agents = of_agent(hosted) if beside_others or hosted.id != self._parent.agent else []
        return [*(replace(cap, most=cap.most + 1) for cap in own), *agents]

    async def _accept(self, admission: Admission, is_unwanted: Callable[[], bool]) -> Accepted:
        def cancel_if_unwanted(accepting: asyncio.Task[Accepted]) -> None:
            if not (accepting.cancelled() or accepting.exception()) and is_unwanted():
                self.cancel(accepting.result().task.id)

        accepting = self._scheduler.background.start(despite_faults(admission.accept), "child", copy_context())
        try:
            return await asyncio.shield(accepting)
        except asyncio.CancelledError:
            accepting.add_done_callback(cancel_if_unwanted)
            raise

    async def _follow(self, child: str, cursor: int) -> Reply | None:
        answer = Answer()
        answer.add(await working(self._log, replace(await self._record(child), head=cursor)))
        async with aclosing(self._scheduler.feeds.follow(child, cursor)) as batches:
            async for events in batches:
                for event in events:
                    answer.add(event.message if isinstance(event, Send) else event)
                    if type(event) is StatusUpdate and event.status.state in SETTLED:
                        return answer.reply()
        return None

    async def _record(self, task_id: str) -> Record:
        record = await despite_faults(partial(self._log.task, task_id))
        if record is None:
            raise TaskNotFound(task_id=task_id)
        return record

    async def _find(self, hosted: Hosted, task_id: str) -> Record | None:
        record, principal = await self._log.task(task_id), self._parent.principal
        if record is None or (record.owner, record.agent) != (principal.id, hosted.id):
            return None
        return record if self._scheduler.shows(principal, hosted, record.project, record.definition) else None

    async def _served(self, agent: object) -> Hosted | None:
        agents, principal = self._scheduler.agents, self._parent.principal
        found = await despite_faults(partial(agents.find, agent, principal)) if isinstance(agent, str) else []
        return agents.get(found[0]) if len(found) == 1 else None

    async def _make(self, agent: object) -> Hosted:
        async with self._making:
            for known, hosted in self._made:
                if known == agent:
                    return hosted
            hosted, access = await self._scheduler.make_agent(agent)
            # An agent that is served here has its own rule, whatever the config says of one with its name.
            source = self._scheduler.agents.sources.get(hosted.id.partition("/")[0])
            if not all(allows(self._parent.principal, each) for each in (access, source.access if source else access)):
                self._scheduler.audit.refuse(Actor(self._parent.principal), "use", "not allowed", hosted.id)
                raise UsageError(f"There is no agent {agent!r} that this caller may use.")
            self._made.append((agent, hosted))
            return hosted
