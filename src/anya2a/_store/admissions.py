"""The transaction that accepts a message, with its key, its webhook and its chat's link.

Transactions share a commit and cannot roll back alone. So every check comes before the first write, and a message
that is refused leaves no trace.
"""

import asyncio
from collections.abc import Sequence
from enum import Enum, auto

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from anya2a._model.audit import Act
from anya2a._model.phases import Move, Phase, after
from anya2a._model.steps import Kept
from anya2a._model.stored import Cap, ChatLink, Record
from anya2a._model.task import State
from anya2a._model.webhook import Webhook
from anya2a._store import audit, caps, rows, steps, webhooks
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector
from anya2a._store.records import Append, Claim, Context

_COLUMNS = Record.__struct_fields__.index("head")


class SendKey(Struct, frozen=True):
    digest: str
    fingerprint: str


class Terms(Struct, frozen=True, kw_only=True):
    """What is committed with a message."""

    key: SendKey | None = None
    webhook: Webhook | None = None
    link: ChatLink | None = None
    #: It takes a place in its context's line.
    in_order: bool = False
    #: This process can run it at once, if no turn is ahead of it.
    may_start: bool = True
    #: The steps that a retry takes over.
    kept: list[Kept] = []
    caps: Sequence[Cap] = ()
    #: Its line of the audit trail.
    act: Act | None = None


class Conflict(Enum):
    """Why a message was not accepted."""

    #: Its key, its task or its context has changed since it was read. Reading again will tell what to do.
    OVERTAKEN = auto()
    LINK_TAKEN = auto()
    TOO_MANY_WEBHOOKS = auto()
    #: Its parent failed or was canceled, and would leave it running for no one.
    PARENT_STOPPED = auto()


class Admissions:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def new_task(
        self, queued: Record, opening: Append, terms: Terms, *, new_context: bool, first_in_context: bool = False
    ) -> Claim | Conflict | Cap:
        """With `first_in_context`, the sender has found the context empty and relies on that."""

        def work(db: Connector) -> Claim | Conflict | Cap:
            if _key_is_used(db, terms):
                return Conflict.OVERTAKEN
            if first_in_context:
                db.run("lock_name", {"name": queued.context_id})
                if db.run("context_tasks", rows.context_keys(queued)).fetchall():
                    return Conflict.OVERTAKEN
            parent = rows.locked(db, queued.parent) if queued.parent else None
            if parent and parent.phase is Phase.ENDED and parent.state is not State.COMPLETED:
                return Conflict.PARENT_STOPPED
            namesakes = _namesakes(db, queued)
            if namesakes and any(each.phase is not Phase.ENDED for each in namesakes):
                return Conflict.OVERTAKEN
            if terms.caps and (cap := caps.reached(db, terms.caps)):
                return cap
            if not _take_link(db, terms):
                return Conflict.LINK_TAKEN
            for each in namesakes:
                db.run("release_name", {"id": each.id})
            place, first = None, True
            if terms.in_order:
                place, first = (1, True) if new_context else rows.next_place(db, queued)
            record = replace(queued, place=place, phase=_started(queued.phase, terms, first))
            db.run("insert_task", msgspec.structs.astuple(record)[:_COLUMNS])
            rows.insert_events(db, record, opening)
            rows.count(db, record.owner, record.agent, 1)
            _keep(db, record, terms, record.head)
            if terms.kept:
                steps.keep(db, record, terms.kept)
            return Claim(record, Context(record.id, stored=False) if new_context else rows.context_of(db, record))

        return await self._db.write(caps.under(terms.caps, work))

    async def next_turn(self, seen: Record, wanted: Record, opening: Append, terms: Terms) -> Claim | Conflict | Cap:
        """Begin a turn with the answer to a question that no process waits on. `wanted` has the new holder."""

        def work(db: Connector) -> Claim | Conflict | Cap:
            if _key_is_used(db, terms) or not rows.is_claimable(rows.locked(db, seen.id), seen):
                return Conflict.OVERTAKEN
            if conflict := caps.reached(db, terms.caps) or _last_checks(db, seen, terms):
                return conflict
            record = rows.claim(db, wanted)
            db.run("begin_turn", {**msgspec.structs.asdict(record), "turn": seen.head + 1, "now": db.now()})
            first = rows.join_line(db, record)[1] if terms.in_order else True
            phase = _started(after(seen.phase, Move.ANSWER), terms, first)
            rows.append(db, record, replace(opening, phase=phase, opening=opening.head))
            _keep(db, seen, terms, opening.head)
            return rows.claim_of(db, seen.id)

        return await self._db.write(caps.under(terms.caps, work))

    def post_answer(self, seen: Record, wanted: Record, body: bytes, terms: Terms) -> asyncio.Future[Conflict | None]:
        """Leave the answer in the inbox, for the process that waits on the question or will replay the turn.

        A turn that no process holds gets the definition and the project of `wanted`.
        """

        def work(db: Connector) -> Conflict | None:
            now = None if _key_is_used(db, terms) else rows.locked(db, seen.id)
            if now is None or now.answered or now.question != seen.question:
                return Conflict.OVERTAKEN
            if not now.durable and (now.lapsed or now.holder is None or now.holder != seen.holder):
                return Conflict.OVERTAKEN
            if conflict := _last_checks(db, seen, terms):
                return conflict
            db.run("post", {"id": seen.id, "kind": "answer", "question": seen.question, "body": body})
            if wanted is not seen and (now.lapsed or not now.holder):
                db.run("set_home", msgspec.structs.asdict(wanted))
            if terms.in_order:
                rows.join_line(db, now)
            _keep(db, seen, terms, seen.head)
            return None

        return self._db.write(work)

    async def sent(self, key: SendKey) -> tuple[str, str] | None:
        """The fingerprint and the task of the message that has this key. It waits for admissions under way."""
        return next(iter(await self._db.write(lambda db: db.run("sent", {"digest": key.digest}).fetchall())), None)

    async def chat_links(self, digest: str, mark: str = "") -> list[ChatLink]:
        """The newest of those that have the mark."""
        return [ChatLink(*row) for row in await self._db.rows("chat_links", digest=digest, pattern=f"%{mark}%")]

    async def take_chat_link(self, link: ChatLink) -> bool:
        return await self._db.change("take_chat", **msgspec.structs.asdict(link))

    async def add_chat_link(self, link: ChatLink) -> None:
        await self._db.change("insert_chat", **msgspec.structs.asdict(link))


def _key_is_used(db: Connector, terms: Terms) -> bool:
    if terms.key is None:
        return False
    db.run("lock_name", {"name": terms.key.digest})
    return bool(db.run("sent", {"digest": terms.key.digest}).fetchall())


def _namesakes(db: Connector, record: Record) -> list[Record]:
    if record.name is None:
        return []
    keys = {"owner": record.owner, "agent": record.agent, "name": record.name}
    db.run("lock_name", keys)
    return rows.records(db, "task_named", keys)


def _last_checks(db: Connector, record: Record, terms: Terms) -> Conflict | None:
    if terms.webhook and not webhooks.has_room(db, record, terms.webhook):
        return Conflict.TOO_MANY_WEBHOOKS
    return None if _take_link(db, terms) else Conflict.LINK_TAKEN


def _take_link(db: Connector, terms: Terms) -> bool:
    """It is the last check and the first write."""
    return not (link := terms.link) or db.run("take_chat", msgspec.structs.asdict(link)).rowcount > 0


def _started(queued: Phase, terms: Terms, first_in_line: bool) -> Phase:
    """Starting a turn in the commit that accepts it saves a wait for the disk."""
    return after(queued, Move.START) if terms.may_start and first_in_line else queued


def _keep(db: Connector, record: Record, terms: Terms, opening: int) -> None:
    if terms.key:
        db.run("insert_send", {**msgspec.structs.asdict(terms.key), "id": record.id, "question": record.question})
    if terms.webhook:
        webhooks.put(db, record, terms.webhook, opening)
    if terms.act:
        audit.insert(db, terms.act)
