"""`keys` and `personas`. They work on the database, and a running gateway sees each change."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from anya2a._cli.output.text import one_line, warn, write, write_json, write_table
from anya2a._config.files import Config
from anya2a._config.server import seconds_of
from anya2a._hub.agents.personas import OwnPersonas, as_fields, own_id
from anya2a._hub.hub import Hub
from anya2a._hub.scheduler import Options
from anya2a._model.access import Principal
from anya2a._model.errors import Declined, UsageError
from anya2a._model.ids import is_owner
from anya2a._model.stored import StoredPersona
from anya2a._store.keys import Key
from anya2a._store.records import now_ms
from anya2a._wire.dialects.fields import write_time
from anya2a._wiring.agents import sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import database_path, existing_database, open_hub

T = TypeVar("T")


class Office:
    def __init__(self, config: Path | None, db: str | None) -> None:
        self._config: Config = load_config(config)
        self._db = db

    def create_key(self, owner: str, expires: str | None) -> None:
        _check_owner(owner)
        try:
            until = (
                None if expires is None else now_ms() + round(seconds_of(expires, "--expires", needs_unit=True) * 1000)
            )
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        write(self._run(lambda hub: hub.log.keys.create(owner, until), adds=True) + "\n")
        if not self._config.document.server.auth.api_keys:
            warn('warning: the gateway takes keys only if its config has "server": {"auth": {"apiKeys": true}}.')

    def list_keys(self, as_json: bool) -> None:
        keys = [_key_fields(key) for key in self._run(lambda hub: hub.log.keys.all())]
        _show(keys, ("id", "owner", "state", "created", "expires"), as_json, "No keys.")

    def revoke_key(self, key: str) -> None:
        if not self._run(lambda hub: hub.log.keys.revoke(key.strip())):
            raise UsageError("There is no such key. `anya2a keys list` shows their ids.")

    def create_persona(self, owner: str, fields: dict[str, Any]) -> None:
        _check_owner(owner)
        write(self._run(lambda hub: self._personas(hub, owner).create(fields), adds=True).id + "\n")

    def list_personas(self, owner: str | None, as_json: bool) -> None:
        personas = [as_fields(each) for each in self._run(lambda hub: hub.log.personas.of(owner))]
        _show(personas, ("id", "owner", "name", "model", "description"), as_json, "No personas.")

    def show_persona(self, persona_id: str) -> None:
        write_json(as_fields(self._run(lambda hub: _stored(hub, persona_id))))

    def update_persona(self, persona_id: str, fields: dict[str, Any]) -> None:
        async def update(hub: Hub) -> None:
            stored = await _stored(hub, persona_id)
            await self._personas(hub, stored.owner).change(stored, fields)

        self._run(update)

    def delete_persona(self, persona_id: str) -> None:
        async def delete(hub: Hub) -> None:
            await hub.log.personas.delete((await _stored(hub, persona_id)).id)

        self._run(delete)

    def _personas(self, hub: Hub, owner: str) -> OwnPersonas:
        return hub.as_(Principal(owner)).personas(list(self._config.document.models))

    def _run(self, work: Callable[[Hub], Awaitable[T]], *, adds: bool = False) -> T:
        location = database_path(self._db) if adds else existing_database(self._db)

        async def run() -> T:
            async with open_hub(location, sources_of(self._config), Options(recover=False), self._config) as hub:
                return await work(hub)

        try:
            return asyncio.run(run())
        except Declined as error:
            raise UsageError(error.message) from None


async def _stored(hub: Hub, persona_id: str) -> StoredPersona:
    if stored := await hub.log.personas.get(own_id(persona_id)):
        return stored
    raise UsageError("There is no such persona. `anya2a personas list` shows their ids.")


def _check_owner(owner: str) -> None:
    if not is_owner(owner):
        raise UsageError("An owner's name is 1 to 255 printable characters, with no space at either end.")


def _key_fields(key: Key) -> dict[str, Any]:
    state = "revoked" if key.revoked else "expired" if key.expires and key.expires <= now_ms() else "active"
    times = {"created": key.created, "expires": key.expires}
    shown = {name: at and write_time(datetime.fromtimestamp(at / 1000, UTC)) for name, at in times.items()}
    return {"id": key.id, "owner": key.owner, "state": state, **shown}


def _show(entries: list[dict[str, Any]], columns: tuple[str, ...], as_json: bool, none: str) -> None:
    if as_json:
        write_json(entries)
    elif entries:
        rows = [[one_line(entry[column] or "", 60) for column in columns] for entry in entries]
        write_table([column.upper() for column in columns], rows)
    else:
        warn(none)
