"""The hub as one principal sees it. Every front, and every agent that calls another, goes through one of these."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from anya2a._hub.admission import Chat
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.personas import OwnPersonas
from anya2a._hub.audit import Actor
from anya2a._hub.events import snapshots
from anya2a._hub.lists import Lists
from anya2a._hub.retry import Retries
from anya2a._hub.scheduler import Scheduler
from anya2a._hub.search import Indexer
from anya2a._hub.tasks import HubTasks, Whose
from anya2a._model.access import is_operator
from anya2a._model.audit import Act, Action, AuditQuery
from anya2a._model.content import Message
from anya2a._model.errors import Declined, Error
from anya2a._model.stored import Batch, ChatLink, Record
from anya2a._model.task import TERMINAL, LogEvent, Task
from anya2a._model.tree import Node, tree_of
from anya2a._store.listings import open_among
from anya2a._store.records import read_saved


class View:
    def __init__(self, scheduler: Scheduler, indexer: Indexer, actor: Actor) -> None:
        self._scheduler, self._log, self._agents = scheduler, scheduler.log, scheduler.agents
        self._actor, self._audit, self._indexer = actor, scheduler.audit, indexer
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

    def lists(self, whose: str | Whose = Whose.OWN) -> Lists:
        return Lists(self._scheduler, self._indexer, self._actor, whose)

    def retries(self) -> Retries:
        return Retries(self._scheduler, self._actor)

    # The events of a task whose record `tasks` gave

    def is_interrupted(self, record: Record) -> bool:
        return self._scheduler.is_interrupted(record)

    async def first_messages(self, records: Sequence[Record]) -> dict[str, Message]:
        """By their tasks' ids, and without those that are too large for a listing."""
        return await self._log.activity.first_messages([each.id for each in records])

    async def open_parents(self, records: Sequence[Record]) -> set[str]:
        """The ids of the open tasks that called any open one of these. Such a child's questions are its parent's."""
        parents = {each.parent for each in records if each.parent and each.state not in TERMINAL}
        return await open_among(self._log.database, parents)

    async def batches(self, record: Record, after: int) -> list[Batch]:
        return await self._log.batches(record.id, after)

    async def event(self, record: Record, number: int) -> LogEvent:
        return await snapshots.event_at(self._log, record.id, number)

    async def task_at(self, record: Record, number: int) -> Task:
        return await snapshots.snapshot(self._log, replace(record, head=number))

    async def tree(self, record: Record, *, local: bool = False) -> Node:
        """With its steps' errors, for whoever is given `cause`."""
        records = [record, *await self._log.steps.descendants(record)]
        task_ids = [each.id for each in records]
        usage = {task_id: counts for task_id, (counts, _) in (await self._log.steps.endings(task_ids)).items()}
        kept = {each.id: await self._log.steps.kept(each.id) for each in records if each.replayed_with.first}
        return tree_of(records, await self._log.steps.in_brief(task_ids), usage, kept, errors=self._sees_causes(local))

    async def cause(self, record: Record, *, local: bool = False) -> str | None:
        """The traceback of its failure. An operator is given it, and a `local` caller of a gateway without auth."""
        endings = await self._log.steps.endings([record.id]) if self._sees_causes(local) else {}
        return endings[record.id][1] if endings else None

    async def remote_id(self, record: Record, *, local: bool = False) -> str | None:
        """A remote agent's own id for the task, for whoever is given `cause`."""
        hosted = self.agent(record.agent)
        if not self._sees_causes(local) or (hosted and not hosted.traits.resumes):
            return None  # A function may save anything under that key.
        theirs = read_saved(await self._log.saved(record.id)).get("task")
        return theirs if type(theirs) is str else None

    def follow(self, record: Record, cursor: int) -> AsyncGenerator[list[LogEvent]]:
        return self._scheduler.feeds.follow(record.id, cursor)

    def _sees_causes(self, local: bool) -> bool:
        return self.is_operator or (local and self.principal.by == "open-gateway")
