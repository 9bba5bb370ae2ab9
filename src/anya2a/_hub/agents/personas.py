"""One owner's run-time personas, and the rules for what they may hold."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from anya2a._hub.agents.directory import Directory
from anya2a._model.access import Principal
from anya2a._model.errors import Problem
from anya2a._model.persona import PROVIDER, Persona
from anya2a._store.personas import Personas, Stored

#: What a reply adds. They are ignored in a request, so that a persona can be read, edited and sent back.
_OURS = ("id", "owner", "url")


class OwnPersonas:
    def __init__(self, store: Personas, agents: Directory, principal: Principal, models: Sequence[str]) -> None:
        self._store = store
        self._agents = agents
        self._principal = principal
        self._owner = principal.id
        self._models = models

    async def all(self) -> list[Stored]:
        return await self._store.of(self._owner)

    async def get(self, persona_id: str) -> Stored:
        stored = await self._store.get(own_id(persona_id))
        if stored is None or stored.owner != self._owner:
            raise Problem(404, "There is no such persona.")
        return stored

    async def create(self, fields: Any, most: int | None = None) -> Stored:
        made = await self._store.create(self._owner, await self._checked(fields, {}), most)
        if made is None:
            raise Problem(409, f"You have {most} personas, which is the limit. Delete one first.")
        return made

    async def change(self, stored: Stored, fields: Any, *, whole: bool = False) -> Stored:
        """Fields that are left out keep their values or, for a `whole` persona, take their defaults."""
        changed = replace(stored, persona=await self._checked(fields, {} if whole else as_fields(stored)))
        if not await self._store.update(changed):
            raise Problem(404, "There is no such persona.")
        return changed

    async def delete(self, stored: Stored) -> None:
        await self._store.delete(stored.id)

    async def _checked(self, fields: Any, earlier: dict[str, Any]) -> Persona:
        if not self._models:
            raise Problem(400, "Personas need a model, and the config's `models` section names none.")
        if type(fields) is not dict:
            raise Problem(400, "A persona is a JSON object.")
        stated = {key: value for key, value in (earlier | fields).items() if key not in _OURS and value is not None}
        try:
            persona = msgspec.convert(stated, Persona)
        except msgspec.ValidationError as error:
            valid = ", ".join(Persona.__struct_fields__)
            raise Problem(400, f"This is not a valid persona: {str(error)[:300]}. Its fields are: {valid}.") from None
        if persona.model and persona.model not in self._models:
            raise Problem(400, f"There is no model {persona.model[:100]!r}. Choose from: {', '.join(self._models)}.")
        tools = list(dict.fromkeys([await self._tool(name, earlier.get("tools", ())) for name in persona.tools]))
        return replace(persona, model=persona.model or self._models[0], tools=tools)

    async def _tool(self, name: str, kept: Sequence[str]) -> str:
        """The whole id, which cannot come to mean another agent. Access is checked again at each turn."""
        found = [name] if name in kept else await self._agents.find(name, self._principal)
        if len(found) != 1:
            raise Problem(400, f"There is no agent {name!r} to use as a tool. Give the id of one that you can call.")
        return found[0]


def own_id(name: str) -> str:
    return name.replace("~", "/").removeprefix(f"{PROVIDER}/").replace("\0", "")


def agent_id_of(stored: Stored) -> str:
    return f"{PROVIDER}/{stored.id}"


def as_fields(stored: Stored) -> dict[str, Any]:
    return {"id": stored.id, "owner": stored.owner, **msgspec.to_builtins(stored.persona)}
