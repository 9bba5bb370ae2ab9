"""Tool names: PromptKit's wherever those work, and otherwise told apart by a hash that is the same on every run."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

#: The shortest limit among OpenAI, Anthropic and Gemini.
MAX_NAME = 64


class Named(NamedTuple):
    #: Tells this agent from another whose card has the same name.
    agent_key: str
    agent: str
    skill: str


def tool_names(tools: Sequence[Named], limit: int = MAX_NAME) -> list[str]:
    """One name for each. None depends on the order that they come in."""
    plain = [f"a2a__{_piece(tool.agent)}__{_piece(tool.skill)}" for tool in tools]
    uses = Counter(plain)
    return [
        name if uses[name] == 1 and len(name) <= limit else _hashed(tool, limit)
        for name, tool in zip(plain, tools, strict=True)
    ]


def _piece(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or _hash(text)


def _hashed(tool: Named, limit: int) -> str:
    """Both halves keep a share of the room, so that a model can still tell an agent's tools apart."""
    agent, skill, suffix = _piece(tool.agent), _piece(tool.skill), _hash("\0".join(tool))
    room = limit - len(f"a2a_____{suffix}")
    agent = agent[: max(room // 2, room - len(skill))].rstrip("_")
    return f"a2a__{agent}__{skill[: room - len(agent)].rstrip('_')}_{suffix}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
