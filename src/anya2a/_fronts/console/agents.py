"""The console's routes for agents and their health."""

import asyncio
from contextlib import suppress
from typing import Any

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.api.agents import agent_ids_within
from anya2a._fronts.console.asked import Asked, route
from anya2a._fronts.console.task import summaries
from anya2a._hub.agents.personas import agent_id_of
from anya2a._model import ids
from anya2a._model.card import Card
from anya2a._model.errors import Declined, Error
from anya2a._model.listing import Filter

#: Seconds that the list of agents, which most pages need, waits for a provider and then for a card.
_LIST_WAIT, _CARD_WAIT = 1.5, 0.3
#: Characters of the distinct words in an agent's skills, by which the page finds it.
_MOST_WORDS = 20_000


async def _agents(asked: Asked) -> Any:
    view, logged = asked.view, await asked.lists.agents()
    personas = {agent_id_of(each): each.persona.card() for each in await view.personas(()).all()}

    async def listed(agent_id: str) -> dict[str, Any]:
        card = personas.get(agent_id)
        if card is None and (hosted := view.agent(agent_id)):
            with suppress(Error, TimeoutError):  # Its own route says why.
                card = await asyncio.wait_for(hosted.agent().card(), _CARD_WAIT)
        return _listed(agent_id, card)

    return {
        "agents": await asyncio.gather(*map(listed, await agent_ids_within(view, _LIST_WAIT))),
        "unlisted": {provider: error.plain for provider, error in view.unlisted().items()},
        "logged": logged,
    }


async def _agent(asked: Asked) -> Any:
    found = await asked.view.find(asked.request.params["id"])
    if len(found) != 1 or not (hosted := asked.view.agent(found[0])):
        raise Declined("missing", "There is no such agent.")
    card, report = await asked.site.doctor(hosted)
    tasks = await asked.view.lists().tasks(hosted.id, Filter(), "", 1)
    return {
        **_listed(hosted.id, card),
        **report,
        "url": agent_base(asked.request.base_url, hosted.id),
        "skills": card.skills if card else (),
        "total": tasks.total,
        "exact": tasks.is_exact,
        "latest": next(iter(await summaries(asked.view, tasks.records)), None),
    }


async def _replicas(asked: Asked) -> Any:
    if not asked.view.is_operator:
        asked.view.refuse("list", "not an operator")
        raise Declined("forbidden", "Only an operator may see the agents' replicas.")
    return {"replicas": await asked.site.replicas()}


def _listed(agent_id: str, card: Card | None) -> dict[str, Any]:
    name, description = (card.name, card.description) if card else ("", "")
    skills = (" ".join([each.id, each.name, each.description, *each.tags]) for each in (card.skills if card else ()))
    words = " ".join(dict.fromkeys(" ".join(skills).split()))[:_MOST_WORDS]
    return {"id": agent_id, "name": name or ids.short(agent_id), "description": description[:2000], "words": words}


ROUTES = [route("agents", _agents), route("agents/{id}", _agent), route("replicas", _replicas)]
