"""The cards that the gateway publishes, and its list of agents."""

import asyncio
import hashlib
import logging
from email.utils import formatdate

from msgspec.structs import replace
from starlette.responses import Response

from anya2a._fronts.replies import json_response
from anya2a._hub.hub import Hub
from anya2a._hub.tasks import HubTasks
from anya2a._model import exact, ids
from anya2a._model.card import Card, simple_card
from anya2a._model.errors import Error
from anya2a._wire.card_writer import served_interfaces, write_card

logger = logging.getLogger("anya2a")

#: Seconds that a caller waits for a remote agent's card. Discovery goes on after that.
_CARD_WAIT = 10.0
_UNREACHABLE = "This agent cannot be reached now. Its stored tasks can be read."


async def own_card(hub: Hub, agent_id: str) -> Card | None:
    """What the agent says of itself, or None while it cannot be asked."""
    try:
        async with asyncio.timeout(_CARD_WAIT):
            return await HubTasks(hub, agent_id).card()
    except (Error, TimeoutError) as error:
        logger.warning("No card from %s: %s", agent_id, str(error) or "it is slow to answer")
        return None


class Cards:
    """Each agent's card, with the gateway's addresses and the gateway's abilities."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[Card, str]] = {}  # When each card was first seen as it is now.

    async def response(self, hub: Hub, agent_id: str, base: str, version: str | None, etags: str) -> Response:
        found = await own_card(hub, agent_id)
        # Clients need a card before they can read a stored task, so an agent that is down still has one.
        card = found or simple_card(ids.short(agent_id), _UNREACHABLE)
        if agent_id not in self._since or self._since[agent_id][0] != card:
            self._since[agent_id] = card, formatdate(usegmt=True)
        body = exact.dumps(write_card(_published(card, base, version), version))
        headers = {
            "ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"',
            "Last-Modified": self._since[agent_id][1],
            "Cache-Control": "max-age=60" if found else "no-store",
        }
        if headers["ETag"] in etags:
            return Response(None, 304, headers)
        return Response(body, 200, headers, "application/json")


def _published(card: Card, base: str, version: str | None) -> Card:
    return replace(
        card,
        description=card.description or card.name,
        version=card.version or "unknown",
        interfaces=served_interfaces(f"{base}/jsonrpc", f"{base}/rest", version),
        streaming=True,
        push_notifications=False,
        extended_card=False,
        security_schemes=None,  # The agent's own schemes are between it and the gateway.
        security=(),
    )


def agent_base(gateway_url: str, agent_id: str) -> str:
    """It ends in a slash, because the JavaScript SDK drops the last segment otherwise."""
    return f"{gateway_url}/api/a2a/{ids.in_url(agent_id)}/"


async def agents_response(hub: Hub, agent_ids: list[str], gateway_url: str) -> Response:
    cards = await asyncio.gather(*(own_card(hub, agent_id) for agent_id in agent_ids))
    agents = [
        {
            "id": agent_id,
            "url": agent_base(gateway_url, agent_id),
            "name": card.name if card else ids.short(agent_id),
            "description": card.description if card else "",
            "skills": [{"id": s.id, "name": s.name, "description": s.description} for s in card.skills] if card else [],
            "hasCard": card is not None,
        }
        for agent_id, card in zip(agent_ids, cards, strict=True)
    ]
    return json_response({"agents": agents})
