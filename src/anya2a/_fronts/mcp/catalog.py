"""The tools that the bridge offers, and what it says of its agents."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import mcp_types as types

from anya2a._fronts.a2a.cards import own_card
from anya2a._hub.view import View
from anya2a._model import exact
from anya2a._model.card import Card
from anya2a._tools.arguments import ATTACHMENTS, CONVERSATION, MEDIA, Argument, Arguments, schema
from anya2a._wire.cards.writer import write_card

#: Cursor drops a tool whose name passes 60 characters with the server's, and VS Code adds up to 18 to its 64.
MAX_NAME = 46

_AGENT_ID = {"agent_id": Argument("An id from list_agents, as provider/agentId.", required=True)}
_TASK_ID = {"task_id": Argument("From an earlier result.", required=True)}
_OFFSET = {"offset": Argument("Where to go on from, when an earlier result gave one.", type="integer")}

FIXED: Mapping[str, tuple[str, Arguments]] = {
    "list_agents": (
        "List the agents that can be asked for help, with their skills.",
        {"skill": Argument("Only agents that mention these words, in their skills or description."), **_OFFSET},
    ),
    "get_agent_card": ("Get an agent's card: all its skills, examples and media types.", {**_AGENT_ID, **_OFFSET}),
    "send_message": (
        "Send a message to an agent and get its answer. Long work comes back with a task_id for get_task.",
        {
            **_AGENT_ID,
            "message": Argument("What to ask or tell the agent.", required=True),
            **CONVERSATION,
            **ATTACHMENTS,
            **MEDIA["file"],
        },
    ),
    "get_task": ("Wait for a task that is still working, or read more of a long answer.", {**_TASK_ID, **_OFFSET}),
    "cancel_task": ("Ask for a task to stop.", _TASK_ID),
}
_READ_ONLY = ("list_agents", "get_agent_card", "get_task")


def described(name: str, description: str, arguments: Arguments) -> types.Tool:
    annotations = types.ToolAnnotations(read_only_hint=name in _READ_ONLY)
    return types.Tool(name=name, description=description, input_schema=schema(arguments), annotations=annotations)


async def cards_within(view: View, seconds: float) -> dict[str, Card | None]:
    """Each agent's card, or None if it has not come in time. Discovery goes on after that."""
    cards: dict[str, Card | None] = {}

    async def fetch(agent_id: str) -> None:
        cards[agent_id] = await own_card(view, agent_id)

    async def fetch_listed(known: set[str]) -> None:
        await view.refresh()
        await asyncio.gather(*(fetch(each) for each in await view.agent_ids() if each not in known))

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            known = set(await view.agent_ids())
            await asyncio.gather(fetch_listed(known), *map(fetch, known))
    return {agent_id: cards.get(agent_id) for agent_id in await view.agent_ids()}


def listing(cards: Mapping[str, Card | None], unlisted: list[str], search: str) -> str:
    """One JSON object to a line, so that a page ends cleanly enough to be read."""
    entries: list[dict[str, object]] = []
    for agent_id, card in cards.items():
        if card is None:
            entries.append({"id": agent_id, "status": "unreachable"})
        elif _mentions(card, search):
            skills = [{"id": skill.id, "description": skill.description or skill.name} for skill in card.skills]
            entries.append({"id": agent_id, "name": card.name, "description": card.description, "skills": skills})
    entries += [{"provider": name, "status": "unreachable"} for name in unlisted]
    if search and not any("name" in entry for entry in entries):
        return f"No agent mentions {search!r}. The agents are: {', '.join(cards) or 'none'}."
    return "[\n" + ",\n".join(exact.dumps(entry).decode() for entry in entries) + "\n]"


def _mentions(card: Card, search: str) -> bool:
    said = [card.name, card.description]
    said += [text for skill in card.skills for text in (skill.id, skill.name, skill.description, *skill.tags)]
    whole = " ".join(said).casefold()
    return all(word in whole for word in search.casefold().split())


def card_text(card: Card) -> str:
    """Without the agent's address and how to sign in to it, which are the bridge's business."""
    shown = write_card(card, "1.0")
    hidden = ("supportedInterfaces", "securitySchemes", "securityRequirements")
    return exact.dumps({key: value for key, value in shown.items() if key not in hidden}).decode()
