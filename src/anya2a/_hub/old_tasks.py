"""What a gateway does with tasks that nothing is working on: it removes old ones, and ends those that nothing will."""

import math
import time

from anya2a._hub.events.stamps import saying
from anya2a._hub.hub import Hub
from anya2a._model import persona
from anya2a._model.stored import Record
from anya2a._model.task import State

_DAY = 86_400_000
#: Milliseconds for which a question stays open after its agent has left the config. It may only be commented out.
_QUESTION_WAIT = 7 * _DAY
#: Milliseconds after which a project that left a turn unfinished is taken not to be coming back.
_PROJECT_WAIT = 30 * _DAY
#: Leases for which a turn must stay lapsed. A replica that has its agent would have taken it long before.
_LAPSES = 3
#: The most seconds between passes over ended tasks. A short retention gets four passes in its span.
_PASS_SECONDS = 600

_REMOVED = "The task was given up: its agent was removed from the config. The agent may have acted on it."
_PROJECT_GONE = "The task was given up: its process stopped, and none that has its agent came back for 30 days."


class OldTasks:
    def __init__(self, hub: Hub, project: str | None, retention: float | None, audit: float | None = None) -> None:
        """`project` is given if the hub serves all of its agents.

        An ended task is kept for `retention` seconds, and a line of the audit trail for `audit`.
        """
        self._hub, self._scheduler, self._log = hub, hub.scheduler, hub.log
        self._project, self._retention, self._audit = project, retention, audit
        self._began = self._log.now()
        self._lapsed_since: dict[str, float] = {}
        self._labelled = False

    def start(self) -> None:
        pause = min(max(min(self._retention or math.inf, self._audit or math.inf) / 4, 0.25), _PASS_SECONDS)
        self._hub.background.repeat(self._scheduler.lease.seconds / 2, self._end_lapsed, "lapsed")
        self._hub.background.repeat(pause, self._remove_old, "retention")

    async def _end_lapsed(self) -> None:
        scheduler, now, since = self._scheduler, time.monotonic(), self._lapsed_since
        lapsed = [record for record in await self._log.due() if scheduler.is_interrupted(record)]
        self._lapsed_since = {record.id: since.get(record.id, now) for record in lapsed}
        for record in lapsed:
            if now >= self._lapsed_since[record.id] + _LAPSES * scheduler.lease.seconds:
                if self._is_removed(record):
                    await scheduler.end_idle(record, saying(State.FAILED, _REMOVED))
                elif record.updated < self._log.now() - _PROJECT_WAIT:
                    await scheduler.end_idle(record, saying(State.FAILED, _PROJECT_GONE))

    async def _remove_old(self) -> None:
        """Remove the tasks that ended long enough ago, and close questions that none can answer."""
        await self._label_format_1()
        scheduler, now, retention = self._scheduler, self._log.now(), self._retention
        if self._audit:
            await self._log.audit.remove_before(now - round(self._audit * 1000))
        for agent_id in await self._log.retention.agents():
            if hosted := scheduler.agents.get(agent_id):
                project, definition = hosted.project, None if scheduler.shared_log else hosted.definition
            elif agent_id.startswith(f"{persona.PROVIDER}/"):
                project = definition = persona.PROVIDER
            elif self._project:
                project, definition = self._project, None
                for record in await self._log.suspended(agent_id, project, now - _QUESTION_WAIT):
                    if self._is_removed(record):
                        await scheduler.end_idle(record, saying(State.FAILED, _REMOVED))
            else:
                continue
            if retention is not None:
                await self._log.retention.remove_ended(agent_id, now - round(retention * 1000), project, definition)

    def _is_removed(self, record: Record) -> bool:
        """A task that is newer than this process may be for an agent that only a newer config has."""
        was_served = record.updated < self._began or record.agent in self._hub.retired
        return (
            record.project.partition("@")[0] == self._project and was_served and not self._hub.agents.get(record.agent)
        )

    async def _label_format_1(self) -> None:
        """Give the tasks of format 1 their project, so that they stay with their agents if those move."""
        if not self._labelled:
            for agent_id, definition in await self._log.retention.without_project():
                if (hosted := self._scheduler.agents.get(agent_id)) and hosted.definition == definition:
                    await self._log.retention.set_project(agent_id, definition, hosted.project)
            self._labelled = True
