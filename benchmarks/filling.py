"""Fills a database through anya2a's own store, which is far quicker than through its routes."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from anya2a._hub.events.stamps import new_id
from anya2a._model.persona import PROVIDER, Persona
from anya2a._model.task import Query
from anya2a._store.admissions import Terms
from anya2a._store.log import Log
from anya2a._store.records import Append, Scope, freeze, now_ms

OWNER = "local"
_AT_ONCE = 1_000


async def add_personas(db: Path, count: int, model: str) -> dict[str, str]:
    """Returns each one's id and name."""
    log = await Log.open(db)
    try:
        personas = [
            Persona(f"Persona {index}", instructions="You keep the inn.", model=model) for index in range(count)
        ]
        made = await asyncio.gather(*[log.personas.create(OWNER, persona) for persona in personas])
        return {each.id: each.persona.name for each in made}
    finally:
        await log.close()


async def copy_task(db: Path, personas: Sequence[str]) -> None:
    """Give each of `personas` a copy of the newest task, under new ids."""
    log = await Log.open(db)
    try:
        [task], _, _ = await log.page(Scope(OWNER), Query(page_size=1))
        events = [event for batch in await log.batches(task.id, 0) for event in batch.events]
        bodies = [freeze(event)[1] for event in events]

        async def copy(persona: str) -> None:
            record = replace(task, id=new_id(), context_id=new_id(), agent=f"{PROVIDER}/{persona}", updated=now_ms())
            renamed = bodies
            for old, new in ((task.id, record.id), (task.context_id, record.context_id)):
                renamed = [body.replace(old.encode(), new.encode()) for body in renamed]
            whole = Append(task.head, events, renamed)
            await log.admissions.new_task(record, whole, Terms(may_start=False), new_context=True)

        for first in range(0, len(personas), _AT_ONCE):
            await asyncio.gather(*map(copy, personas[first : first + _AT_ONCE]))
    finally:
        await log.close()
