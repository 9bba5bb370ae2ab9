"""What an agent's metadata says that its content is. A2A has no field for this, so each framework has its own keys."""

from anya2a._model.content import OWN_KEY, Artifact, Message, Metadata, Part, TextPart

_REASONING = frozenset({"reasoning", "thinking", "thought"})
_TOOL_USE = frozenset({"function_call", "function_response", "tool_call", "tool_use", "tool_result"})


def _kinds(metadata: Metadata | None) -> set[str]:
    """Such as `adk_thought: true`, `adk_type: "function_call"` and `agno_content_category: "reasoning"`."""
    kinds = set()
    for key, value in metadata.items() if metadata else ():
        if value is True and key.lower().endswith("thought"):
            kinds.add("thought")
        elif type(value) is str and key.lower().endswith(("type", "kind", "category")):
            kinds.add(value)
    return kinds


def is_reasoning(holder: Part | Message | Artifact) -> bool:
    return holder.metadata is not None and not _REASONING.isdisjoint(_kinds(holder.metadata))


def is_token(message: Message) -> bool:
    return (message.metadata or {}).get("agno_content_category") == "content"


def is_notice(message: Message) -> bool:
    """Whether it is a gateway's own note on progress, and not the agent's words."""
    own = (message.metadata or {}).get(OWN_KEY)
    return isinstance(own, dict) and "notice" in own


def is_tool_use(part: Part) -> bool:
    return part.metadata is not None and not _TOOL_USE.isdisjoint(_kinds(part.metadata))


def content_of(holder: Message | Artifact) -> tuple[Part, ...]:
    """Its parts, less reasoning and the record of tool calls."""
    if holder.metadata and is_reasoning(holder):
        return ()
    if len(holder.parts) == 1 and not holder.parts[0].metadata:  # As nearly every chunk is.
        return holder.parts
    return tuple([part for part in holder.parts if not (part.metadata and (is_reasoning(part) or is_tool_use(part)))])


def reasoning_in(holder: Message | Artifact) -> str:
    whole = is_reasoning(holder)
    return "".join([part.text for part in holder.parts if type(part) is TextPart and (whole or is_reasoning(part))])
