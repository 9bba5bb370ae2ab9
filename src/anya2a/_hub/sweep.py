"""What a hub does on a timer: it looks for other processes' commits, and for tasks that are due."""

import asyncio

from anya2a._hub.scheduler import Scheduler
from anya2a._model.stored import Record

#: Tasks that are read at once when many are due.
_PAGE = 500


class Sweep:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._log, self._feeds = scheduler, scheduler.log, scheduler.feeds
        self._last_woken: Record | None = None
        self._orphaned_since: dict[str, int] = {}

    async def look_outside(self) -> None:
        """Bring in the events, answers and cancels that other processes have committed."""
        scheduler = self._scheduler
        await self._feeds.in_use()
        if await self._log.database.changed_elsewhere():
            await self._feeds.refresh()
            for record in await self._log.signalled(scheduler.lease.holder) if scheduler.runs else ():
                if run := scheduler.runs.get(record.id):
                    run.notice(record)

    async def start_what_is_due(self) -> None:
        scheduler = self._scheduler
        if scheduler.closing or not (scheduler.recovers or self._feeds.open):
            return
        await self._let_go()
        ours, interrupted, due = [], set(), await self._log.due()
        for record in due:
            if record.due is not None and record.due < self._log.now():
                ours.append(record)
            elif scheduler.is_interrupted(record):
                interrupted.add(record.id)
            elif self._is_ours(record):
                ours.append(record)
        self._feeds.set_abandoned(interrupted)
        await asyncio.gather(*map(scheduler.advance, ours))
        await self._cancel_orphans([each for each in due if each.cancel and each.parent])
        await self._wake()

    async def _let_go(self) -> None:
        """Of the turns that another process or a reloaded agent should have."""
        scheduler = self._scheduler
        runs = list(scheduler.runs.values())
        held = await self._log.held(scheduler.lease.holder) if runs and scheduler.lease.was_late else None
        for run in runs:
            replaced = run.turn.away and run.can_be_left and scheduler.agent_for(run.record) not in (None, run.hosted)
            if replaced or (held is not None and run.record.id not in held):
                run.leave()

    def _is_ours(self, record: Record) -> bool:
        followed = record.id in self._feeds.open and not record.due
        return (followed or self._scheduler.takes_unasked(record)) and self._scheduler.agent_for(record) is not None

    async def _wake(self) -> None:
        """It goes round the due tasks a page at a time, so those of other projects' agents hold none of ours back."""
        while not self._scheduler.closing:
            page = await self._log.woken(self._last_woken, _PAGE)
            self._last_woken = page[-1] if len(page) == _PAGE else None
            started = await asyncio.gather(*map(self._scheduler.advance, filter(self._is_ours, page)))
            if not (self._last_woken and any(started)):
                return

    async def _cancel_orphans(self, canceled: list[Record]) -> None:
        """Children whose agents were made for their parents. They are left for a lease to any process that has one."""
        scheduler, now, since = self._scheduler, self._log.now(), self._orphaned_since
        orphans = [each for each in canceled if not scheduler.agent_for(each)]
        self._orphaned_since = {each.id: since.get(each.id, now) for each in orphans}
        for record in orphans:
            if scheduler.recovers and now > self._orphaned_since[record.id] + scheduler.lease.seconds * 1000:
                await scheduler.cancel_orphan(record)
