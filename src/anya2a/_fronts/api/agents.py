"""The agents that an owner may call, and `/api/agents`, which lists them."""

import asyncio

from starlette.responses import Response

from anya2a._fronts.a2a.cards import agent_base, own_card
from anya2a._fronts.site import Caller
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._hub.view import View
from anya2a._model import ids

#: Seconds that a listing waits for the providers that must be asked for their agents.
_LIST_WAIT = 10.0


async def agent_ids_within(view: View, seconds: float = _LIST_WAIT) -> list[str]:
    """An owner's agents, with those of the providers that list theirs in time."""
    await view.refresh(seconds)
    return await view.agent_ids()


async def list_agents(request: Request, caller: Caller) -> Response:
    view = caller.view
    agent_ids = await agent_ids_within(view)
    cards = await asyncio.gather(*(own_card(view, agent_id) for agent_id in agent_ids))
    agents = [
        {
            "id": agent_id,
            "url": agent_base(request.base_url, agent_id),
            "name": card.name if card else ids.short(agent_id),
            "description": card.description if card else "",
            "skills": [{"id": s.id, "name": s.name, "description": s.description} for s in card.skills] if card else [],
            "hasCard": card is not None,
        }
        for agent_id, card in zip(agent_ids, cards, strict=True)
    ]
    return json_response({"agents": agents})
