"""API keys. Only a hash is stored, so a key is seen once, when it is made."""

import hashlib
import secrets

from msgspec import Struct

from anya2a._model.ids import KEY_PREFIX
from anya2a._store.database import Database


class Key(Struct, frozen=True):
    id: str
    owner: str
    created: int
    expires: int | None
    revoked: int | None


class Keys:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def create(self, owner: str, expires: int | None) -> str:
        key_id = secrets.token_hex(6)
        key = f"{KEY_PREFIX}{key_id}_{secrets.token_hex(32)}"
        await self._db.change("insert_key", id=key_id, owner=owner, hash=_hash(key), expires=expires)
        return key

    async def owner_of(self, key: str) -> str | None:
        """None unless the key is in force."""
        return next((owner for (owner,) in await self._db.rows("key_owner", hash=_hash(key))), None)

    async def all(self) -> list[Key]:
        return [Key(*row) for row in await self._db.rows("keys")]

    async def revoke(self, id_or_key: str) -> bool:
        key_id = id_or_key.removeprefix(KEY_PREFIX).partition("_")[0]
        return await self._db.change("revoke_key", id=key_id)


def _hash(key: str) -> str:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()
