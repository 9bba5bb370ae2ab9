"""Lists and figures of tasks, as one principal may see them: its own or, for an operator, any account's."""

from msgspec.structs import replace

from anya2a._hub.audit import Actor
from anya2a._hub.scheduler import Scheduler
from anya2a._hub.search import Indexer
from anya2a._hub.tasks import HubTasks, Whose
from anya2a._model.content import Message
from anya2a._model.errors import Declined
from anya2a._model.listing import Filter, Listing
from anya2a._model.stored import Tally
from anya2a._model.task import TERMINAL
from anya2a._model.words import words_in
from anya2a._store.listings import listing
from anya2a._store.records import Scope

#: Words in one search.
_MOST_WORDS = 32


class Lists:
    def __init__(self, scheduler: Scheduler, indexer: Indexer, actor: Actor, whose: str | Whose) -> None:
        self._scheduler, self._log, self._indexer = scheduler, scheduler.log, indexer
        self._actor, self._whose = actor, whose

    async def tasks(self, agent_id: str | None, wanted: Filter, token: str, size: int) -> Listing:
        if len(words_in(wanted.text)) > _MOST_WORDS:
            raise Declined("invalid", f"A search may have {_MOST_WORDS} words.")
        scope = await self._scope(agent_id)
        is_whole = not wanted.text or await self._indexer.catch_up()
        due = await self._log.due() if wanted.interrupted or {*wanted.states} - TERMINAL else []
        interrupted = [each.id for each in due if self._scheduler.is_interrupted(each)]
        return replace(await listing(self._log.database, scope, wanted, interrupted, token, size), is_whole=is_whole)

    async def tallies(self, since: int, step: int, periods: int) -> list[Tally]:
        return await self._log.activity.tallies(await self._scope(None), since, step, periods)

    async def conversations(self, agent_id: str, limit: int) -> list[tuple[str, int, Message | None]]:
        return await self._log.activity.conversations(await self._scope(agent_id), limit)

    async def agents(self) -> list[str]:
        """Those that the tasks are with."""
        scope = await self._scope(None)
        if scope.owner is None:
            return await self._log.retention.agents()
        served = None if scope.among is None else {each.partition(" ")[0] for each in scope.among}
        return [each for each in await self._log.activity.agents(scope.owner) if served is None or each in served]

    async def accounts(self) -> dict[str, int]:
        """How many tasks each account has. It is for an operator."""
        await self._tasks_of(None).scope(Whose.EVERYONES)
        return await self._log.activity.accounts()

    async def _scope(self, agent_id: str | None) -> Scope:
        return await self._tasks_of(agent_id).scope(self._whose)

    def _tasks_of(self, agent_id: str | None) -> HubTasks:
        return HubTasks(self._scheduler, self._actor, agent_id, outside=False, chat=None)
