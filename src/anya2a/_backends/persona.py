"""A character that a language model plays. It keeps nothing itself: each turn reads the conversation from the log.

It is a durable function. Each response of its model is a step, which holds all that is needed to make the calls that it
asks for, and each call is a child task. So a replay needs neither the model nor the tools' cards.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from anya2a._backends.durable.marks import Durability, step
from anya2a._backends.function.running import Running
from anya2a._backends.function.turn import Turn
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import OWN_KEY, FilePart, Value
from anya2a._model.errors import Error, Quoted
from anya2a._model.interfaces import Agent, BackendTurn
from anya2a._model.persona import Persona
from anya2a._model.task import State, Status, StatusUpdate
from anya2a._tools import results
from anya2a._tools.calling import call_tool
from anya2a._tools.conversation import MAX_ROUNDS, mistake_in
from anya2a._tools.model import CutOff, Model
from anya2a._tools.objections import STANDARD_FIELDS
from anya2a._tools.response import Call, Response
from anya2a._tools.results import ToolResult
from anya2a._tools.skills import Tool, definitions, tools_of

logger = logging.getLogger("anya2a")

#: Personas may call each other. One that is this many calls deep gets no tools, which ends any loop.
MAX_DEPTH = 3
_depth = ContextVar("persona_depth", default=0)
#: Seconds to wait for a tool's card. A turn is better off without the tool than held up for longer.
_CARD_WAIT = 10.0
_FAILED = "The persona's model failed. The details went to the stderr of the process that runs the persona."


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
    durable = True

    def __init__(self, models: Models, load: Callable[[], Awaitable[Persona]]) -> None:
        self._models = models
        self._load = load

    async def card(self) -> Card:
        return (await self._load()).card()

    async def capabilities(self) -> Capabilities:
        return Capabilities(True, questions=False, durable_resume=True, cancel="firm", tool_calls=True)

    async def close(self) -> None:
        await self._models.close()

    async def run(self, turn: BackendTurn) -> None:
        persona = await self._load()
        model, memory = await self._models.named(persona.model)
        _depth.set(_depth.get() + 1)
        play = _Play(turn, persona, model, memory)
        await Running(play.answer, "", Durability(suspends=False, watched=False), apart=False).run(turn)


class _Said(Value, frozen=True):
    """One response of the model."""

    message: dict[str, Any]
    #: Each with its tool, or with what is wrong with it.
    calls: list[tuple[Call, Tool | str]] = []


class _Play:
    """One turn."""

    def __init__(self, backend: BackendTurn, persona: Persona, model: Model, memory: int) -> None:
        self._backend, self._persona, self._model, self._memory = backend, persona, model, memory
        self._tool_names = persona.tools if _depth.get() <= MAX_DEPTH else []
        self._earlier: list[dict[str, Any]] = []
        self._tools: dict[str, Tool] = {}
        self._rounds: list[dict[str, Any]] = []
        self._contexts: dict[str, str | None] = {}

    async def answer(self, turn: Turn) -> None:
        if not turn.text:
            await turn.status(State.REJECTED, "This agent reads only text and data.")
            return
        self._contexts = dict(turn.context_saved.get("contexts", {})) if self._persona.tools else {}
        try:
            for number in range(MAX_ROUNDS + 1):
                said = await turn.step(step(self._respond, name="model", key=number), turn, number < MAX_ROUNDS)
                self._rounds.append(said.message)
                if not said.calls:
                    break
                await self._call_all(turn, said.calls)
        except Error as error:
            # Once a tool has run, an error about the model's address would wrongly say that nothing was done.
            if type(error) is not Error and not self._rounds and not isinstance(error, CutOff):
                raise
            logger.warning("Task %s: %s", turn.task_id, Quoted(error))  # It names the model's address.
            await turn.status(State.FAILED, error.plain if isinstance(error, CutOff) else _FAILED)
        last = [{}, *(each for each in self._rounds if each["role"] == "assistant")][-1]
        if attached := {key: value for key, value in last.items() if key not in STANDARD_FIELDS}:
            # The mark on the context spares other conversations a read for each earlier turn.
            await turn.save({self._persona.model: attached}, context={"attached": True}, wait=False)
        if self._contexts:
            await turn.save(context={"contexts": self._contexts}, wait=False)

    async def _respond(self, turn: Turn, may_call: bool) -> _Said:
        if not self._earlier:
            instructions = self._persona.instructions
            history = await _messages(self._backend, self._memory, self._persona.model)
            self._earlier = [{"role": "system", "content": instructions}, *history] if instructions else history
            self._tools = await _tools(self._backend, self._tool_names)
        response, messages = Response(), [*self._earlier, *self._rounds]
        offered = definitions(self._tools.values(), "openai")
        # Each response is an artifact, which begins a line. A blank one parts it from the text before a tool call.
        gap = "\n" if any(each["role"] == "assistant" and each["content"] for each in self._rounds) else ""
        async with aclosing(self._model.respond(response, messages, offered, may_call=may_call)) as pieces:
            async for piece in pieces:
                await turn.write(gap + piece)
                gap = ""
        await turn.usage(**response.usage)
        self._model.check_whole(response)
        calls = response.calls() if may_call else []
        plans = [(call, mistake_in(call, self._tools) or self._tools[call.name]) for call in calls]
        return _Said(response.message(calls), plans)

    async def _call_all(self, turn: Turn, calls: list[tuple[Call, Tool | str]]) -> None:
        async def run(call: Call, tool: Tool | str) -> ToolResult:
            if isinstance(tool, str):
                return ToolResult(tool, is_error=True)
            return await call_tool(tool, tool.agent_key, call.parsed(), self._contexts.get(tool.agent_key))

        for call, _ in calls:
            await turn.emit(StatusUpdate(Status(State.WORKING), {OWN_KEY: {"tool": {"name": call.name}}}))
        for (call, tool), result in zip(calls, await asyncio.gather(*(run(*each) for each in calls)), strict=True):
            self._rounds.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
            if result.reply and isinstance(tool, Tool):
                self._contexts[tool.agent_key] = result.reply.context_id
                await turn.write(*(part for part in results.attached(result.reply) if type(part) is FilePart))


async def _messages(turn: BackendTurn, memory: int, model: str) -> list[dict[str, Any]]:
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


async def _tools(turn: BackendTurn, names: list[str]) -> dict[str, Tool]:
    """Those of the agents that the turn's owner may call now. One that is gone or down is left out."""

    async def card_of(name: str) -> Card | None:
        try:
            return await asyncio.wait_for(turn.card_of(name), _CARD_WAIT)
        except (Error, TimeoutError) as error:
            logger.warning("Task %s goes without the tool %s: %r", turn.task_id, name, error)
            return None

    cards = await asyncio.gather(*map(card_of, names))
    return tools_of({name: card for name, card in zip(names, cards, strict=True) if card})
