"""Each skill of an agent as a tool."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from anya2a._model.card import Card, Skill
from anya2a._model.errors import UsageError
from anya2a._tools.arguments import ATTACHMENTS, CONVERSATION, MEDIA, Argument, Arguments, schema
from anya2a._tools.names import MAX_NAME, Named, tool_names

FORMATS = ("openai", "anthropic", "gemini")

#: OpenAI refuses a longer one on some models.
_MAX_DESCRIPTION = 1024
_QUERY = {"query": Argument("What to ask or tell the agent.", required=True)}


class Tool(Struct, frozen=True):
    name: str
    description: str
    arguments: Arguments
    agent_key: str
    #: None for an agent that lists no skills.
    skill_id: str | None
    input_modes: tuple[str, ...]

    @property
    def metadata(self) -> dict[str, str] | None:
        return {"skillId": self.skill_id} if self.skill_id else None


def tools_of(cards: Mapping[str, Card], limit: int = MAX_NAME) -> dict[str, Tool]:
    """The tools of these agents, by name."""
    offers: dict[Named, tuple[Card, Skill | None]] = {}
    for key, card in cards.items():
        # An agent whose skills are all filtered out gets no tool, or the filter would do nothing.
        for skill in card.skills or ([] if card.hidden_skills else [None]):
            offers.setdefault(Named(key, card.name, skill.id if skill else "ask"), (card, skill))
    names = tool_names(list(offers), limit)
    return {name: _tool(name, named.agent_key, *offers[named]) for name, named in zip(names, offers, strict=True)}


def _tool(name: str, key: str, card: Card, skill: Skill | None) -> Tool:
    modes = (skill and skill.input_modes) or card.input_modes
    arguments = {**_QUERY, **CONVERSATION, **ATTACHMENTS}
    for mode in modes:
        sort = mode.lower().partition("/")[0]
        if sort != "text" and not mode.endswith("json"):
            arguments |= MEDIA.get(sort, MEDIA["file"])
    about = (skill.description or skill.name) if skill else card.description
    whose = f"(Agent: {card.name[:100]})"
    description = f"{about[: _MAX_DESCRIPTION - len(whose) - 1]} {whose}".strip()
    return Tool(
        name=name,
        description=description,
        arguments=arguments,
        agent_key=key,
        skill_id=skill.id if skill else None,
        input_modes=modes,
    )


def definitions(tools: Iterable[Tool], format: str) -> list[dict[str, Any]]:
    """What goes in the `tools` of a request to a model's API."""
    format = checked_format(format)
    key = "input_schema" if format == "anthropic" else "parameters"
    entries = [{"name": tool.name, "description": tool.description, key: schema(tool.arguments)} for tool in tools]
    if format == "openai":
        return [{"type": "function", "function": entry} for entry in entries]
    return [{"functionDeclarations": entries}] if format == "gemini" and entries else entries


def checked_format(format: str) -> str:
    if format.lower() not in FORMATS:
        raise UsageError(f"There is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    return format.lower()
