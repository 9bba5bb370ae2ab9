"""Agent ids, which are `provider/agentId`, owners' names and the mark of a key."""

import re
from collections.abc import Collection

from anya2a._model import persona
from anya2a._model.errors import UsageError

#: What a provider with one agent calls it.
DEFAULT = "default"

#: It tells an API key from a JWT, and lets scanners find one that has leaked.
KEY_PREFIX = "aa2a_"

_PART = re.compile(r"(?!\.\.?$)[a-zA-Z0-9_.-]{1,128}")


def is_id_part(text: str) -> bool:
    return _PART.fullmatch(text) is not None


def is_owner(text: object) -> bool:
    return type(text) is str and 0 < len(text) <= 255 and text.isprintable() and text == text.strip()


def short(agent_id: str) -> str:
    return agent_id.removesuffix(f"/{DEFAULT}")


def whole(name: str) -> str:
    """The id that the log has for an agent, which may no longer be in any config."""
    if made := persona.ID.fullmatch(name):
        return f"{persona.PROVIDER}/{made[1]}"
    name = name.replace("~", "/")
    return name if "/" in name else f"{name}/{DEFAULT}"


def in_url(agent_id: str) -> str:
    return short(agent_id).removeprefix(f"{persona.PROVIDER}/").replace("/", "~")


def matches(name: str, ids: Collection[str]) -> list[str]:
    """The agents that a name could mean: a whole id, else a provider's one agent, else a bare agentId."""
    name = name.replace("~", "/")
    for whole in (name, f"{name}/{DEFAULT}"):
        if whole in ids:
            return [whole]
    provided = [each for each in ids if each.partition("/")[0] == name]
    return provided if len(provided) == 1 else [each for each in ids if each.partition("/")[2] == name]


def resolve(name: str, ids: Collection[str]) -> str:
    found = matches(name, ids)
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(f"{name!r} could mean {' or '.join(found)}. Give the whole id.")
    known = f"The agents are: {', '.join(map(short, ids))}." if ids else "No agents are configured."
    raise UsageError(f"There is no agent {name!r}. {known} A URL must start with https:// or http://.")
