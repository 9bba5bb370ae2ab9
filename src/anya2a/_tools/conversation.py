"""An LLM that calls agents and functions as tools.

The history is valid at every await: a response joins it only when it has ended, and each of its calls joins with
a result, which says that the call was cut short until the real one takes its place.
"""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Literal, Self

from anya2a._model.answer import Reply
from anya2a._model.content import Value
from anya2a._model.errors import UsageError
from anya2a._tools.functions import Function, invoke
from anya2a._tools.model import Model
from anya2a._tools.response import Call, Response
from anya2a._tools.toolbox import Toolbox, no_such_tool

#: Rounds of calls in one turn. It ends a model that would call tools for ever.
MAX_ROUNDS = 10
_CUT_SHORT = "The turn was interrupted before this call returned. It may or may not have taken effect."


class Step(Value, frozen=True):
    """One step of a model's turn."""

    kind: Literal["text", "call", "result"]
    #: New text of the answer, a call's arguments as the model wrote them, or what a result tells the model.
    text: str
    #: The tool, in a call or a result.
    name: str = ""
    #: The same in a call and its result.
    call_id: str = ""
    is_error: bool = False
    #: The agent's whole reply, with its files, in a result that came from one.
    reply: Reply | None = None


class Conversation:
    """A conversation with an LLM behind an OpenAI-compatible endpoint. Use it in `async with`, a turn at a time."""

    def __init__(
        self,
        model: str,
        *,
        toolset: Toolbox | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        instructions: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        allow_http: bool = False,
        max_rounds: int = MAX_ROUNDS,
        approve: Callable[[str, dict[str, Any]], bool | Awaitable[bool]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if max_rounds < 1:
            raise UsageError("max_rounds must be 1 or more.")
        self._functions = [Function(tool) for tool in tools]
        self._model = Model(model, base_url, api_key, options or {}, allow_http=allow_http)
        self._toolset, self._max_rounds, self._approve = toolset, max_rounds, approve
        self._id, self._turns = uuid.uuid4().hex, 0
        #: The history, as OpenAI's chat messages. It may be changed between turns.
        self.messages: list[dict[str, Any]] = [{"role": "system", "content": instructions}] if instructions else []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self._model.aclose()

    async def ask(self, text: str) -> str:
        """Say something, and return what the model answers once it has finished with its tools."""
        pieces: list[str] = []
        async for step in self.stream(text):
            if step.kind == "text":
                pieces.append(step.text)
            else:
                pieces.clear()
        return "".join(pieces)

    async def stream(self, text: str) -> AsyncGenerator[Step]:
        """Like `ask`, but gives the text as it comes, and each round's calls and then their results."""
        turn = self._turns = self._turns + 1
        unsaved = [{"role": "user", "content": text}]
        for number in range(self._max_rounds + 1):
            tools = self._tools()
            response, may_call = Response(), number < self._max_rounds
            pieces = self._model.respond(response, [*self.messages, *unsaved], list(tools.values()), may_call=may_call)
            async with aclosing(pieces):
                async for piece in pieces:
                    yield Step("text", piece)
            self._check_latest(turn)
            calls = response.calls() if may_call and not response.cut_off else []
            results = [{"role": "tool", "tool_call_id": call.id, "content": _CUT_SHORT} for call in calls]
            if response.spoke or not response.cut_off:
                self.messages += [*unsaved, response.message(calls), *results]
            self._model.check_whole(response)
            unsaved = []
            if not calls:
                return
            for call in calls:
                yield Step("call", call.arguments, call.name, call.id)
            self._check_latest(turn)
            for step in await self._run_all(calls, results, list(tools)):
                yield step

    def _check_latest(self, turn: int) -> None:
        # Not a lock, which a stream that was left half read would hold for ever.
        if turn != self._turns:
            raise UsageError("A later turn has begun. A conversation takes one turn at a time.")

    def _tools(self) -> dict[str, dict[str, Any]]:
        tools: dict[str, dict[str, Any]] = {}
        of_agents = self._toolset.definitions("openai") if self._toolset is not None else []
        for definition in (*of_agents, *(function.definition for function in self._functions)):
            name = definition["function"]["name"]
            if name in tools:
                raise UsageError(f"Two tools are named {name}.")
            tools[name] = definition
        return tools

    async def _run_all(self, calls: list[Call], results: list[dict[str, Any]], names: list[str]) -> list[Step]:
        # One by one, since `approve` may ask a person.
        objections = [await self._objection(call, names) for call in calls]

        async def settle(call: Call, objection: str | None, result: dict[str, Any]) -> Step:
            step = Step("result", objection, call.name, call.id, is_error=True) if objection else await self._run(call)
            result["content"] = step.text
            return step

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(settle(*each), name="anya2a-tool-call")
                    for each in zip(calls, objections, results, strict=True)
                ]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _objection(self, call: Call, names: list[str]) -> str | None:
        """Why a call is not to be made, in words for the model."""
        if mistake := mistake_in(call, names):
            return mistake
        if self._approve and not await invoke(self._approve, call.name, call.parsed()):
            return "The user refused this call."
        return None

    async def _run(self, call: Call) -> Step:
        arguments = call.parsed() or {}
        for function in self._functions:
            if function.name == call.name:
                text, is_error = await function.call(arguments)
                return Step("result", text, call.name, call.id, is_error)
        assert self._toolset is not None
        result = await self._toolset.call(call.name, arguments, conversation=self._id)
        return Step("result", result.text, call.name, call.id, result.is_error, result.reply)


def mistake_in(call: Call, names: Collection[str]) -> str | None:
    """What is wrong with a call, in words for the model."""
    if call.name not in names:
        return no_such_tool(call.name, names)
    if call.parsed() is None:
        return f"The arguments must be one JSON object, and these are not: {call.arguments}"
    return None
