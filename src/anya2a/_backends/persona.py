"""A character that a language model plays. It keeps nothing itself: each turn reads the conversation from the log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from anya2a._api.connection import Connection, connection_to
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import OWN_KEY, FilePart
from anya2a._model.errors import Error, Quoted
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.persona import Persona
from anya2a._model.task import State, Status, StatusUpdate
from anya2a._tools.conversation import ToolLoop
from anya2a._tools.model import CutOff, Model
from anya2a._tools.objections import STANDARD_FIELDS
from anya2a._tools.toolbox import Toolbox

logger = logging.getLogger("anya2a")

#: Personas may call each other. One that is this many calls deep gets no tools, which ends any loop.
MAX_DEPTH = 3
_depth = ContextVar("persona_depth", default=0)
#: Seconds to wait for a tool's card. A turn is better off without the tool than held up for longer.
_CARD_WAIT = 10.0
_FAILED = "The persona's model failed. The details are in its log."


class Models:
    """The operator's models, by name. Each is made when it is first needed, and all its personas share it."""

    def __init__(self, makers: Mapping[str, Callable[[], tuple[Model, int]]]) -> None:
        """A maker gives the model, and the characters of earlier turns that it is shown."""
        self._makers = makers
        self._made: dict[str, tuple[Model, int]] = {}
        self._making = asyncio.Lock()

    async def named(self, name: str) -> tuple[Model, int]:
        if name not in self._makers:
            raise Error(f"This persona's model, {name}, is no longer offered. Choose another for it.")
        async with self._making:
            # In a thread, since importing `openai` takes a second.
            return self._made.get(name) or self._made.setdefault(name, await asyncio.to_thread(self._makers[name]))

    async def close(self) -> None:
        while self._made:
            await self._made.popitem()[1][0].aclose()


class PersonaAgent(Agent):
    def __init__(self, models: Models, load: Callable[[], Awaitable[Persona]]) -> None:
        self._models = models
        self._load = load

    async def card(self) -> Card:
        return (await self._load()).card()

    async def capabilities(self) -> Capabilities:
        return Capabilities(True, questions=False, durable_resume=False, cancel="firm", tool_calls=True)

    async def close(self) -> None:
        await self._models.close()

    async def run(self, turn: Turn) -> None:
        persona = await self._load()
        model, memory = await self._models.named(persona.model)
        if not turn.text:
            await turn.status(State.REJECTED, "This agent reads only text and data.")
            return
        await turn.status(State.WORKING)
        *earlier, latest = await _messages(turn, memory, persona.model)
        _depth.set(_depth.get() + 1)
        toolbox = await _toolbox(turn, persona.tools if _depth.get() <= MAX_DEPTH else [])
        chat = ToolLoop(model, toolbox, persona.instructions, turn.conversation)
        chat.messages += earlier
        begun = len(chat.messages)
        try:
            await _say(turn, chat, latest["content"])
        except Error as error:
            # Once a tool has run, an error about the model's address would wrongly say that nothing was done.
            if type(error) is not Error and len(chat.messages) == begun and not isinstance(error, CutOff):
                raise
            logger.warning("Task %s: %s", turn.task_id, Quoted(error))  # It names the model's address.
            await turn.status(State.FAILED, error.plain if isinstance(error, CutOff) else _FAILED)
        last = [{}, *(each for each in chat.messages[begun:] if each["role"] == "assistant")][-1]
        if attached := {key: value for key, value in last.items() if key not in STANDARD_FIELDS}:
            # The mark on the context spares other conversations a read for each earlier turn.
            await turn.save({persona.model: attached}, context={"attached": True}, wait=False)
        if contexts := {agent: context for (_, agent), context in toolbox.contexts.items()}:
            await turn.save(context={"contexts": contexts}, wait=False)


async def _messages(turn: Turn, memory: int, model: str) -> list[dict[str, Any]]:
    """The conversation up to this turn's message, with what this model attached to its answers."""
    messages: list[dict[str, Any]] = []
    for said in [*(await turn.history(memory) if turn.context_chosen else []), turn.message]:
        role = "assistant" if said.role == "agent" and said is not turn.message else "user"
        if not said.text:
            continue
        if messages and messages[-1]["role"] == role:  # A turn had no answer, and many models insist on alternation.
            messages[-1]["content"] += f"\n\n{said.text}"
            continue
        messages.append({"role": role, "content": said.text})
        if role == "assistant" and said.task_id and turn.context_saved.get("attached"):
            messages[-1] |= (await turn.saved_for(said.task_id)).get(model, {})
    return messages


async def _say(turn: Turn, chat: ToolLoop, text: str) -> None:
    gap = ""  # What parts the text before a tool call from the text after it.
    spoke = False
    async with aclosing(chat.stream(text)) as steps:
        async for step in steps:
            if step.kind == "text":
                await turn.write(gap + step.text)
                gap, spoke = "", True
            elif step.kind == "call":
                gap = "\n\n" if spoke else ""
                await turn.emit(StatusUpdate(Status(State.WORKING), {OWN_KEY: {"tool": {"name": step.name}}}))
            elif step.reply:
                parts = [part for artifact in step.reply.artifacts for part in artifact.parts]
                await turn.write(*(part for part in parts if type(part) is FilePart))


async def _toolbox(turn: Turn, names: list[str]) -> Toolbox:
    """The agents that the turn's owner may call now. One that is gone or down is left out."""
    connections: dict[str, Connection] = {}
    cards: dict[str, Card] = {}

    async def add(name: str) -> None:
        try:
            if tasks := await turn.agent(name):
                cards[name] = await asyncio.wait_for(tasks.card(), _CARD_WAIT)
                connections[name] = connection_to(tasks)
        except (Error, TimeoutError) as error:
            logger.warning("Task %s goes without the tool %s: %r", turn.task_id, name, error)

    await asyncio.gather(*map(add, names))
    toolbox = Toolbox(None)
    toolbox.fill(connections, {name: cards[name] for name in names if name in cards})
    toolbox.contexts = {(turn.conversation, k): v for k, v in turn.context_saved.get("contexts", {}).items()}
    return toolbox
