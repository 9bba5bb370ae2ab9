"""What an agent says about itself."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace

from anya2a._model.content import Value

#: Alternatives, each naming the schemes that all apply and their scopes.
Requirements = tuple[dict[str, tuple[str, ...]], ...]


class Skill(Value, frozen=True):
    id: str
    name: str
    description: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    input_modes: tuple[str, ...] = ()
    output_modes: tuple[str, ...] = ()


class Interface(Value, frozen=True):
    url: str
    #: `JSONRPC`, `HTTP+JSON`, `GRPC`, or whatever else the card named.
    binding: str
    #: Major and minor. None when the card does not tell.
    version: str | None
    tenant: str | None = None


class Extension(Value, frozen=True):
    uri: str
    description: str = ""
    required: bool = False
    params: dict[str, Any] | None = None


class SecurityScheme(Value, frozen=True):
    kind: Literal["apiKey", "http", "oauth2", "openIdConnect", "mutualTLS"]
    #: The scheme's own fields, under their OpenAPI names.
    fields: dict[str, Any]


class Flaw(Value, frozen=True):
    problem: str
    fix: str
    #: It changes nothing about how the agent is called.
    minor: bool = False


class Capabilities(Value, frozen=True):
    """What a connection to an agent really allows."""

    #: The answer arrives as it is written, not in one piece.
    streaming: bool
    #: The agent may ask a question, and take the answer on the same task.
    questions: bool
    #: A turn that is under way outlives this process, and another can collect it.
    durable_resume: bool
    #: "firm": the work stops. "advisory": the agent is asked, and may go on. "none": it cannot be asked.
    cancel: Literal["firm", "advisory", "none"]
    #: Whether the agent's tool calls, its requests for approval, and its usage are sure to be seen.
    tool_calls: bool = False
    approvals: bool = False
    usage: bool = False


class Card(Value, frozen=True):
    name: str
    description: str = ""
    version: str = ""
    skills: tuple[Skill, ...] = ()
    input_modes: tuple[str, ...] = ("text/plain",)
    output_modes: tuple[str, ...] = ("text/plain",)
    interfaces: tuple[Interface, ...] = ()
    streaming: bool = False
    push_notifications: bool = False
    extended_card: bool = False
    extensions: tuple[Extension, ...] = ()
    security_schemes: dict[str, SecurityScheme] | None = None
    security: Requirements = ()
    organization: str | None = None
    organization_url: str | None = None
    documentation_url: str | None = None
    icon_url: str | None = None
    #: The ids of the skills that a filter took out.
    hidden_skills: tuple[str, ...] = ()
    #: What was wrong with the card as published, and was read around.
    flaws: tuple[Flaw, ...] = ()


def filter_skills(card: Card, allow: Sequence[str], block: Sequence[str]) -> Card:
    """As in PromptKit, ids match exactly, and an allow list decides alone."""
    if not allow and not block:
        return card
    kept = tuple(skill for skill in card.skills if (skill.id in allow if allow else skill.id not in block))
    return replace(card, skills=kept, hidden_skills=tuple(skill.id for skill in card.skills if skill not in kept))


def simple_card(name: str, description: str) -> Card:
    """The card of an agent that does one thing."""
    return Card(name, description, "1.0.0", (Skill(name, name, description, (name,)),), streaming=True)
