"""A character that a language model plays. It keeps nothing itself: each turn reads the conversation from the log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar

from msgspec import Struct

from anya2a._connection import Connection
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import OWN_KEY, FilePart
from anya2a._model.errors import Error, Quoted
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.persona import Persona
from anya2a._model.task import State, Status, StatusUpdate
from anya2a._tools.conversation import Conversation
from anya2a._tools.model import CutOff, Model
from anya2a._tools.toolbox import Toolbox

logger = logging.getLogger("anya2a")

#: Personas may call each other. One that is this many calls deep gets no tools, which ends any loop.
MAX_DEPTH = 3
_depth = ContextVar("persona_depth", default=0)
_CARD_WAIT = 10.0
_ROLES = {"user": "user", "agent": "assistant"}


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
        earlier = await turn.history(actor.memory) if turn.context_chosen else []
        _depth.set(_depth.get() + 1)
        toolbox = await _toolbox(turn, persona.tools if _depth.get() <= MAX_DEPTH else [])
        chat = Conversation._on(actor.model, toolbox, persona.instructions, turn.conversation)
        chat.messages += [{"role": _ROLES[each.role], "content": each.text} for each in earlier if each.text]
        try:
            await _perform(turn, chat)
        except Error as error:
            # Once a tool has run, an error about the model's address would wrongly say that nothing was done.
            if type(error) is not Error and not any(each["role"] == "tool" for each in chat.messages):
                raise
            logger.warning("Task %s: %s", turn.task_id, Quoted(error))  # It names the model's address.
            await turn.status(State.FAILED, "The persona's model failed. The details are in its log.")
        if contexts := {agent: context for (_, agent), context in toolbox._contexts.items()}:
            await turn.save(context={"contexts": contexts}, wait=False)


async def _perform(turn: Turn, chat: Conversation) -> None:
    gap = ""  # What parts the text before a tool call from the text after it.
    spoke = False
    try:
        async with aclosing(chat.stream(turn.text)) as steps:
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
    except CutOff as error:
        logger.warning("Task %s: %s", turn.task_id, error)
        await turn.status(State.FAILED, error.plain)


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
