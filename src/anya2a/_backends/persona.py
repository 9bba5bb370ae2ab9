"""A character that a language model plays. It keeps nothing itself: each turn reads the conversation from the log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from msgspec import Struct

from anya2a._api.connection import Connection
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import OWN_KEY, FilePart
from anya2a._model.errors import Error, Quoted
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.persona import Persona
from anya2a._model.task import State, Status, StatusUpdate
from anya2a._tools.conversation import Conversation
from anya2a._tools.model import CutOff, Model
from anya2a._tools.objections import STANDARD_FIELDS
from anya2a._tools.toolbox import Toolbox

logger = logging.getLogger("anya2a")

#: Personas may call each other. One that is this many calls deep gets no tools, which ends any loop.
MAX_DEPTH = 3
_depth = ContextVar("persona_depth", default=0)
_CARD_WAIT = 10.0
_FAILED = "The persona's model failed. The details are in its log."


class Actor(Struct, frozen=True):
    model: Model
    #: Characters of earlier turns that the model is shown.
    memory: int


class Troupe:
    """Models by name. Each is made when it is first needed, and shared by all the personas that it plays."""

    def __init__(self, makers: Mapping[str, Callable[[], Actor]]) -> None:
        self._makers = makers
        self._actors: dict[str, Actor] = {}
        self._making = asyncio.Lock()

    def cast(self, load: Callable[[], Awaitable[Persona]]) -> "PersonaAgent":
        return PersonaAgent(load, self)

    async def actor(self, name: str) -> Actor:
        if name not in self._makers:
            raise Error(f"This persona's model, {name}, is no longer offered. Choose another for it.")
        if name not in self._actors:
            async with self._making:
                # In a thread, since importing `openai` takes a second.
                self._actors[name] = self._actors.get(name) or await asyncio.to_thread(self._makers[name])
        return self._actors[name]

    async def close(self) -> None:
        while self._actors:
            await self._actors.popitem()[1].model.aclose()


class PersonaAgent(Agent):
    in_order = replies_in_message = True

    def __init__(self, load: Callable[[], Awaitable[Persona]], troupe: Troupe) -> None:
        self._load = load
        self._troupe = troupe

    async def card(self) -> Card:
        return (await self._load()).card()

    async def capabilities(self) -> Capabilities:
        return Capabilities(True, questions=False, durable_resume=False, cancel="firm", tool_calls=True)

    async def close(self) -> None:
        await self._troupe.close()

    async def run(self, turn: Turn) -> None:
        persona = await self._load()
        actor = await self._troupe.actor(persona.model)
        if not turn.text:
            await turn.status(State.REJECTED, "This agent reads only text and data.")
            return
        await turn.status(State.WORKING)
        *earlier, latest = await _messages(turn, actor.memory, persona.model)
        _depth.set(_depth.get() + 1)
        toolbox = await _toolbox(turn, persona.tools if _depth.get() <= MAX_DEPTH else [])
        chat = Conversation._on(actor.model, toolbox, persona.instructions, turn.conversation)
        chat.messages += earlier
        begun = len(chat.messages)
        try:
            await _perform(turn, chat, latest["content"])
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
        if contexts := {agent: context for (_, agent), context in toolbox._contexts.items()}:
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


async def _perform(turn: Turn, chat: Conversation, text: str) -> None:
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
                cards[name], connections[name] = (
                    await asyncio.wait_for(tasks.card(), _CARD_WAIT),
                    Connection._over(tasks),
                )
        except (Error, TimeoutError) as error:
            logger.warning("Task %s goes without the tool %s: %r", turn.task_id, name, error)

    await asyncio.gather(*map(add, names))
    toolbox = Toolbox(None)
    toolbox._fill(connections, {name: cards[name] for name in names if name in cards})
    toolbox._contexts = {(turn.conversation, k): v for k, v in turn.context_saved.get("contexts", {}).items()}
    return toolbox
