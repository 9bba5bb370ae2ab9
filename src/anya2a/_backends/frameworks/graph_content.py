"""Between messages and a graph's input, interrupts and answer."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, convert_to_messages
from langgraph.pregel import Pregel

from anya2a._backends.frameworks.questions import REFUSED, allows, tool_use
from anya2a._backends.frameworks.text import StepText
from anya2a._backends.function.turn import Turn
from anya2a._model import exact
from anya2a._model.approval import approves
from anya2a._model.content import DataPart, Message

Graph = Pregel[Any, Any, Any, Any]

#: Between two messages of an answer.
GAP = "\n\n"


def input_for(graph: Graph, message: Message) -> Any:
    """Raises ValueError, with what to tell the caller, if the graph cannot take the message."""
    if isinstance(graph.stream_channels_asis, str):  # An entrypoint, or a state with no fields.
        return _value_of(message)
    builder = getattr(graph, "builder", None)
    fields = list(builder.schemas[builder.input_schema] if builder else graph.input_channels)
    if "messages" in fields:
        return {"messages": [HumanMessage(message.text)]}
    if isinstance(value := _value_of(message), dict):
        return value
    if len(fields) == 1:
        return {fields[0]: value}
    raise ValueError(f"This agent takes a JSON object, with fields from: {', '.join(fields)}.")


def said_in(state: Any) -> dict[str, str]:
    """The text of the AI's messages, by their ids, or by their positions if they have none."""
    messages = convert_to_messages(state.get("messages") or ()) if isinstance(state, Mapping) else []
    return {each.id or str(at): str(each.text) for at, each in enumerate(messages) if isinstance(each, AIMessage)}


async def resume_value(turn: Turn, value: Any, schema: Mapping[str, Any] | None) -> Any:
    """Put an interrupt to the caller."""
    match value:
        case {"action_requests": list(requests), "review_configs": list()}:  # LangChain's HumanInTheLoopMiddleware.
            allowed = [await allows(turn, tool_use("", each["name"], each["args"])) for each in requests]
            refusal = {"type": "reject", "message": REFUSED}
            return {"decisions": [{"type": "approve"} if yes else refusal for yes in allowed]}
    answer = await turn.ask(value)
    assert answer
    kind, given = (schema or {}).get("type"), _value_of(answer)
    if kind == "boolean":
        return given is True or answer.text.strip() == "true" or approves(answer)
    if schema and kind != "string" and isinstance(given, str):
        with suppress(ValueError):
            return exact.loads(given.encode())
    return given


def _value_of(message: Message) -> Any:
    return next((part.data for part in message.parts if isinstance(part, DataPart)), message.text)


class MessageStream:
    """Streams one message at a time, though parallel nodes may be writing several."""

    def __init__(self, text: StepText) -> None:
        self._text = text
        self._waiting: dict[str | None, str] = {}
        self._ended: set[str | None] = set()
        self._gap = GAP if text.said else ""

    async def add(self, message: AIMessage) -> None:
        if message.id in self._ended:
            return
        self._waiting[message.id] = self._waiting.get(message.id, "") + message.text
        if not isinstance(message, AIMessageChunk) or message.chunk_position == "last":
            self._ended.add(message.id)
        for key, piece in list(self._waiting.items()):
            if piece:
                await self._text.write(self._gap + piece)
                self._waiting[key] = self._gap = ""
            if key not in self._ended:
                break
            del self._waiting[key]
            self._gap = GAP if self._text.said else ""
