"""API keys. Only a hash is stored, so a key is seen once, when it is made."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from anya2a._model import exact
from anya2a._model.audit import Act
from anya2a._model.ids import KEY_PREFIX
from anya2a._model.stored import Key
from anya2a._store import audit
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector


class Keys:
    """A change is committed with its line of the audit trail, which `act` makes from the key's id and owner."""

    def __init__(self, database: Database) -> None:
        self._db = database

    async def create(
        self, owner: str, expires: int | None, groups: Sequence[str], act: Callable[[str, str], Act]
    ) -> str:
        key_id = secrets.token_hex(6)
        key = f"{KEY_PREFIX}{key_id}_{secrets.token_hex(32)}"
        row = {"id": key_id, "owner": owner, "hash": _hash(key), "expires": expires, "member_of": exact.dumps(groups)}

        def work(db: Connector) -> None:
            db.run("insert_key", {**row, "now": db.now()})
            audit.insert(db, act(key_id, owner))

        await self._db.write(work)
        return key

    async def find(self, key: str) -> Key | None:
        """Whether or not it is in force."""
        return next(map(_read, await self._db.rows("key_by_hash", hash=_hash(key))), None)

    async def all(self) -> list[Key]:
        return list(map(_read, await self._db.rows("keys")))

    async def revoke(self, id_or_key: str, act: Callable[[str, str], Act]) -> bool:
        key_id = id_or_key.removeprefix(KEY_PREFIX).partition("_")[0]

        def work(db: Connector) -> bool:
            found = list(map(_read, db.run("key_by_id", {"id": key_id})))
            for key in found:
                db.run("revoke_key", {"id": key_id, "now": db.now()})
                audit.insert(db, act(key_id, key.owner))
            return bool(found)

        return await self._db.write(work)


def _read(row: Any) -> Key:
    key_id, owner, created, expires, revoked, groups = row
    return Key(key_id, owner, created, expires, revoked, tuple(exact.loads(groups or b"[]")))


def _hash(key: str) -> str:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()
