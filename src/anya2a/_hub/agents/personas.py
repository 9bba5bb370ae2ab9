"""The personas that accounts make at run time, and the rules for what they may hold."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.sources import Source
from anya2a._model.access import Access, Principal, allows, only
from anya2a._model.audit import Action
from anya2a._model.errors import Declined, Error
from anya2a._model.interfaces import Agent, Traits
from anya2a._model.persona import PROVIDER, Persona
from anya2a._model.stored import StoredPersona
from anya2a._store.personas import Personas

#: What a reply adds. They are ignored in a request, so that a persona can be read, edited and sent back.
_OURS = ("id", "owner", "url")


class PersonaSource(Source):
    """Each is its owner's alone, and is read from the log at every use."""

    def __init__(
        self,
        store: Personas,
        build: Callable[[Callable[[], Awaitable[Persona]]], Agent],
        close: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(PROVIDER, Access())
        self._store, self._build, self._close = store, build, close

    def get(self, agent_id: str) -> Hosted:
        async def load() -> Persona:
            if stored := await self._store.get(own_id(agent_id)):
                return stored.persona
            raise Error("This persona has been deleted.")

        traits = Traits(in_order=True, replies_in_message=True, has_steps=True)
        return Hosted(
            id=agent_id, build=partial(self._build, load), traits=traits, definition=PROVIDER, project=PROVIDER
        )

    async def find(self, own_id: str, principal: Principal) -> str | None:
        stored = await self._store.get(own_id)
        return agent_id_of(stored) if stored and _is_owner(principal, stored) else None

    async def ids_of(self, principal: Principal) -> list[str]:
        return [f"{PROVIDER}/{each}" for each in await self._store.ids_of(principal.id)]

    async def close(self) -> None:
        await self._close()


class OwnPersonas:
    def __init__(
        self,
        store: Personas,
        agents: Directory,
        principal: Principal,
        models: Sequence[str],
        audit: Callable[[Action, str, str, str], Awaitable[None]],
    ) -> None:
        self._store = store
        self._audit = audit
        self._agents = agents
        self._principal = principal
        self._models = models

    async def all(self) -> list[StoredPersona]:
        return await self._store.of(self._principal.id)

    async def get(self, persona_id: str) -> StoredPersona:
        stored = await self._store.get(own_id(persona_id))
        if stored is None or stored.owner != self._principal.id:
            raise Declined("missing", "There is no such persona.")
        return stored

    async def create(self, fields: Any, most: int | None = None) -> StoredPersona:
        made = await self._store.create(self._principal.id, await self._checked(fields, {}, ()), most)
        if made is None:
            raise Declined("conflict", f"You have {most} personas, which is the limit. Delete one first.")
        await self._audit("create-persona", agent_id_of(made), "", made.owner)
        return made

    async def change(self, stored: StoredPersona, fields: Any, *, whole: bool = False) -> StoredPersona:
        """Fields that are left out keep their values or, for a `whole` persona, take their defaults.

        `expected` among them gives the values that some are thought to have. If one has another, nothing is changed.
        """
        expected = {}
        if type(fields) is dict and "expected" in fields:
            expected, fields = fields["expected"], {key: value for key, value in fields.items() if key != "expected"}
        if type(expected) is not dict or expected.keys() - set(Persona.__struct_fields__):
            raise Declined("invalid", "`expected` is an object that holds some of a persona's fields.")

        async def changed() -> Persona:
            now = as_fields(stored)
            persona = await self._checked(fields, {} if whole else now, stored.persona.tools)
            wanted = msgspec.to_builtins(persona)
            if clashes := [key for key, value in expected.items() if now[key] not in (value, wanted[key])]:
                raise Declined("conflict", f"Its {' and '.join(clashes)} changed elsewhere.")
            return persona

        persona = await changed()
        await self._audit("change-persona", agent_id_of(stored), "", stored.owner)
        while not await self._store.update(stored, persona):
            stored = await self.get(stored.id)
            persona = await changed()
        return replace(stored, persona=persona)

    async def delete(self, stored: StoredPersona) -> None:
        await self._audit("delete-persona", agent_id_of(stored), "", stored.owner)
        await self._store.delete(stored.id)

    async def _checked(self, fields: Any, earlier: dict[str, Any], kept: Sequence[str]) -> Persona:
        """The tools in `kept` may stay, even if they have since been deleted."""
        if not self._models:
            raise Declined("invalid", "Personas need a model, and the config's `models` section names none.")
        if type(fields) is not dict:
            raise Declined("invalid", "A persona is a JSON object.")
        stated = {key: value for key, value in (earlier | fields).items() if key not in _OURS and value is not None}
        try:
            persona = msgspec.convert(stated, Persona)
        except msgspec.ValidationError as error:
            valid = ", ".join(Persona.__struct_fields__)
            raise Declined(
                "invalid", f"This is not a valid persona: {str(error)[:300]}. Its fields are: {valid}."
            ) from None
        if not persona.name.strip():
            raise Declined("invalid", "A persona needs a name that is more than spaces.")
        if persona.model and persona.model not in self._models:
            raise Declined(
                "invalid", f"There is no model {persona.model[:100]!r}. Choose from: {', '.join(self._models)}."
            )
        tools = list(dict.fromkeys([await self._tool(name, kept) for name in persona.tools]))
        return replace(persona, model=persona.model or self._models[0], tools=tools)

    async def _tool(self, name: str, kept: Sequence[str]) -> str:
        """The whole id, which cannot come to mean another agent. Access is checked again at each turn."""
        found = [name] if name in kept else await self._agents.find(name, self._principal)
        if len(found) != 1:
            raise Declined(
                "invalid", f"There is no agent {name!r} to use as a tool. Give the id of one that you can call."
            )
        return found[0]


def _is_owner(principal: Principal, stored: StoredPersona) -> bool:
    return stored.owner == principal.id or allows(principal, only())


def own_id(name: str) -> str:
    return name.replace("~", "/").removeprefix(f"{PROVIDER}/").replace("\0", "")


def agent_id_of(stored: StoredPersona) -> str:
    return f"{PROVIDER}/{stored.id}"


def as_fields(stored: StoredPersona) -> dict[str, Any]:
    return {"id": stored.id, "owner": stored.owner, **msgspec.to_builtins(stored.persona)}
