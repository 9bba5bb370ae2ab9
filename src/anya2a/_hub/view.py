"""The hub as one principal sees it. Every front, and every agent that calls another, goes through one of these."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from anya2a._hub.admission import Chat
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.personas import OwnPersonas
from anya2a._hub.audit import Actor
from anya2a._hub.events import snapshots
from anya2a._hub.retry import retry
from anya2a._hub.scheduler import Scheduler
from anya2a._hub.tasks import HubTasks
from anya2a._model.access import is_operator
from anya2a._model.audit import Act, Action, AuditQuery
from anya2a._model.content import Message
from anya2a._model.errors import Declined, Error
from anya2a._model.steps import Kept
from anya2a._model.stored import Batch, ChatLink, Record, Tally
from anya2a._model.task import LogEvent, Task
from anya2a._model.tree import Node, tree_of


class View:
    def __init__(self, scheduler: Scheduler, actor: Actor) -> None:
        self._scheduler, self._log, self._agents = scheduler, scheduler.log, scheduler.agents
        self._actor, self._audit = actor, scheduler.audit
        self.principal = actor.principal

    @property
    def closing(self) -> bool:
        return self._scheduler.closing

    @property
    def is_operator(self) -> bool:
        return is_operator(self.principal, self._scheduler.operators)

    def now(self) -> int:
        return self._log.now()

    # The audit trail

    def refuse(self, action: Action, why: str, agent: str = "", subject: str = "", owner: str = "") -> None:
        """Record a refusal. None of the arguments may be text that the caller chose."""
        self._audit.refuse(self._actor, action, why, agent, subject, owner)

    async def audit_trail(self, query: AuditQuery) -> list[Act]:
        if not self.is_operator:
            self.refuse("read-audit", "not an operator")
            raise Declined("forbidden", "Only an operator may read the audit trail.")
        await self._audit.allow(self._actor, "read-audit", owner=self.principal.id)
        return await self._log.audit.read(query)

    # Agents

    async def find(self, name: str, *, quietly: bool = False) -> list[str]:
        """The ids that a name could mean, among the agents that the caller may use. Naming another is a refusal."""
        found = await self._agents.find(name, self.principal)
        audited = not (found or quietly) and self.principal.by == "token"
        if audited and (closed := await self._agents.closed_to(name, self.principal)):
            self.refuse("use", "not allowed", closed)
        return found

    def find_public(self, name: str) -> list[str]:
        return self._agents.find_public(name)

    def agent(self, agent_id: str) -> Hosted | None:
        """The agent for an id that one of the other methods gave."""
        return self._agents.get(agent_id)

    async def refresh(self, seconds: float | None = None, *, patient: bool = True) -> None:
        """Ask the providers that list their agents, and wait this long at most."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._agents.refresh(patient=patient), seconds)

    async def agent_ids(self) -> list[str]:
        return await self._agents.ids_of(self.principal)

    def unlisted(self) -> dict[str, Error]:
        """Why each provider that could not list its agents failed."""
        return self._agents.errors(self.principal)

    def personas(self, models: Sequence[str]) -> OwnPersonas:
        return OwnPersonas(
            self._log.personas, self._agents, self.principal, models, partial(self._audit.allow, self._actor)
        )

    # Tasks

    def tasks(self, agent_id: str | None = None, *, outside: bool = False, chat: Chat | None = None) -> HubTasks:
        """`agent_id` is one that `find` gave."""
        return HubTasks(self._scheduler, self._actor, agent_id, outside=outside, chat=chat)

    async def chat_links(self, digest: str, mark: str = "") -> list[ChatLink]:
        """`digest` covers the caller's account, so the links are its own."""
        return await self._log.admissions.chat_links(digest, mark)

    async def add_chat_link(self, link: ChatLink) -> None:
        await self._log.admissions.add_chat_link(link)

    async def agents_with_tasks(self) -> list[str]:
        agent_ids = await self._log.activity.agents(self.principal.id)
        return [each for each in agent_ids if self._scheduler.shows(self.principal, self.agent(each), "", "")]

    async def tallies(self, since: int, step: int, periods: int) -> list[Tally]:
        return await self._log.activity.tallies(await self.tasks().scope(), since, step, periods)

    async def conversations(self, agent_id: str, limit: int) -> list[tuple[str, int, Message | None]]:
        return await self._log.activity.conversations(await self.tasks(agent_id).scope(), limit)

    # The events of a task whose record `tasks` gave

    def is_interrupted(self, record: Record) -> bool:
        return self._scheduler.is_interrupted(record)

    async def first_message(self, record: Record) -> Message | None:
        """None if it is too large for a listing."""
        return await self._log.activity.first_message(record.id)

    async def batches(self, record: Record, after: int) -> list[Batch]:
        return await self._log.batches(record.id, after)

    async def event(self, record: Record, number: int) -> LogEvent:
        return await snapshots.event_at(self._log, record.id, number)

    async def task_at(self, record: Record, number: int) -> Task:
        return await snapshots.snapshot(self._log, replace(record, head=number))

    async def tree(self, record: Record) -> Node:
        records = [record, *await self._log.steps.descendants(record)]
        task_ids = [each.id for each in records]
        usage = {task_id: counts for task_id, (counts, _) in (await self._log.steps.endings(task_ids)).items()}
        return tree_of(records, await self._log.steps.in_brief(task_ids), usage, errors=self.is_operator)

    async def cause(self, record: Record) -> str | None:
        """The traceback of its failure. Only an operator is given it."""
        return (await self._log.steps.endings([record.id]))[record.id][1] if self.is_operator else None

    async def retry(
        self, record: Record, rerun: Collection[str], results: Mapping[str, object]
    ) -> tuple[Record, list[Kept]]:
        await self._audit.allow(self._actor, "retry", record.agent, record.id, record.owner)
        return await retry(self._log, record, rerun, results)

    def follow(self, record: Record, cursor: int) -> AsyncGenerator[list[LogEvent]]:
        return self._scheduler.feeds.follow(record.id, cursor)
