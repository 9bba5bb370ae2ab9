"""What some endpoints refuse in a history that others need or allow. Each says which when it refuses."""

import re
from typing import Any

from anya2a._tools.response import SILENCE

#: Mistral's words, for a new turn that follows an interrupted one.
_ORDER = "after role 'tool'"
STANDARD_FIELDS = frozenset({"role", "content", "tool_calls", "id", "type", "function"})


def objections_in(refusal: str, messages: list[dict[str, Any]]) -> frozenset[str]:
    """The attached fields that a refusal names, since an endpoint may not take back all that it sends."""
    own = [message for message in messages if message.get("role") == "assistant"]
    attached = {key for message in own for each in (message, *(message.get("tool_calls") or ())) for key in each}
    named = (attached - STANDARD_FIELDS) & set(re.findall(r"\w+", refusal))
    return frozenset(named | {_ORDER} if _ORDER in refusal else named)


def without(objections: frozenset[str], messages: list[dict[str, Any]]) -> list[Any]:
    def kept(fields: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in fields.items() if key not in objections}
        return rest | {"tool_calls": list(map(kept, rest["tool_calls"]))} if rest.get("tool_calls") else rest

    if not objections:
        return messages
    sent: list[dict[str, Any]] = []
    for message in messages:
        if _ORDER in objections and sent and (sent[-1]["role"], message["role"]) == ("tool", "user"):
            sent.append({"role": "assistant", "content": SILENCE})
        sent.append(kept(message) if message["role"] == "assistant" else message)
    return sent
