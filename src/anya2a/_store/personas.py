"""The personas that are made at run time."""

import uuid

import msgspec

from anya2a._model.persona import Persona
from anya2a._model.stored import StoredPersona
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector, Locking


class Personas:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def create(self, owner: str, persona: Persona, most: int | None = None) -> StoredPersona | None:
        """None if the owner already has the `most` that it may."""
        made = StoredPersona(str(uuid.uuid4()), owner, persona)
        body = msgspec.json.encode(persona)
        inserted = await self._db.change(
            "insert_persona", owner, id=made.id, owner=owner, body=body, most=most or 2**31
        )
        return made if inserted else None

    async def update(self, seen: StoredPersona, persona: Persona) -> bool:
        """False if it has changed or gone since it was read."""

        def work(db: Connector) -> bool:
            row = db.run("persona", {"id": seen.id}).fetchone()
            if not row or msgspec.json.decode(row[2], type=Persona) != seen.persona:
                return False
            return db.run("update_persona", {"id": seen.id, "body": msgspec.json.encode(persona)}).rowcount > 0

        return await self._db.write(Locking([f"persona {seen.id}"], work))

    async def delete(self, persona_id: str) -> bool:
        return await self._db.change("delete_persona", id=persona_id)

    async def get(self, persona_id: str) -> StoredPersona | None:
        return next(iter(await self._read("persona", id=persona_id)), None)

    async def of(self, owner: str | None) -> list[StoredPersona]:
        """An owner's personas, or everyone's."""
        return await (self._read("all_personas") if owner is None else self._read("personas_of", owner=owner))

    async def ids_of(self, owner: str) -> list[str]:
        return [persona_id for (persona_id,) in await self._db.rows("persona_ids_of", owner=owner)]

    async def _read(self, query: str, **keys: str) -> list[StoredPersona]:
        rows = await self._db.rows(query, **keys)
        return [
            StoredPersona(persona_id, owner, msgspec.json.decode(body, type=Persona))
            for persona_id, owner, body in rows
        ]
