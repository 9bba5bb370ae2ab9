"""`anya2a install gemini --agent`: the file by which Gemini CLI knows an agent on our gateway."""

import json
import re
from pathlib import Path

from anya2a._cli.install.formats import CannotEdit
from anya2a._fronts.a2a.cards import agent_base
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._wiring.backends import load_config

_USUAL_GATEWAY = "http://127.0.0.1:3008"
_PLAIN_URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[^\s?#]*)?")
_CARD_LINE = re.compile(r"(?m)^agent_card_url:.*$")


def locate(agent: str, config: Path | None) -> tuple[str, str]:
    """The name that Gemini CLI will know an agent by, and its card's URL. The id need not be in the config."""
    if _PLAIN_URL.fullmatch(agent):
        base = agent.partition("/.well-known/")[0].rstrip("/") + "/"
        name = base.split("/")[-2]
    elif agent.count("/") < 2 and all(map(ids.is_id_part, agent.split("/"))):
        name = ids.short(agent)
        base = agent_base((load_config(config).document.server.public_url or _USUAL_GATEWAY).rstrip("/"), agent)
    else:
        raise UsageError("--agent takes an agent's id, or its URL with no query or user.")
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-") or "agent", f"{base}.well-known/agent-card.json"


def agent_file(old: str, name: str, card_url: str) -> str:
    """A file that is there keeps all but its address, since its user may have added `auth`."""
    line = f"agent_card_url: {json.dumps(card_url)}"  # JSON strings are YAML.
    if not old.strip():
        return f"---\nkind: remote\nname: {json.dumps(name)}\n{line}\n---\n"
    if len(_CARD_LINE.findall(old)) != 1:
        raise CannotEdit("it describes something other than one remote agent")
    return _CARD_LINE.sub(lambda _: line, old)
