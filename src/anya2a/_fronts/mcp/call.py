"""One tool call that runs or follows a task. It always answers before the client's own time limit."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from anya2a._api.connection import connection_to
from anya2a._fronts.mcp import content
from anya2a._fronts.mcp.turns import LatestTurn, read_turn
from anya2a._hub.view import View
from anya2a._model.answer import Event
from anya2a._model.content import Content
from anya2a._model.errors import Error, QuestionClosed
from anya2a._model.settings import McpSettings
from anya2a._model.task import State
from anya2a._tools import results

logger = logging.getLogger("anya2a")

Context = ServerRequestContext[Any, Any]
Outcome = types.CallToolResult | types.InputRequiredResult

#: Seconds between progress notices. Some clients restart their timeout at each.
_PROGRESS_SECONDS = 2.0
_NOT_TAKEN = "[The user's answer was for a question that is closed, so it was not passed on.]\n"
_ANSWER = "answer"
_FORM = {"type": "object", "properties": {_ANSWER: {"type": "string", "title": "Your answer"}}, "required": [_ANSWER]}


class Mistake(Error):
    """The model can put it right, so it is told all of it."""


class Call:
    def __init__(self, view: View, context: Context, limits: McpSettings, key: str | None) -> None:
        self._view = view
        self._tasks = view.tasks()
        self._key = key
        self._context = context
        self._limits = limits
        self._until = asyncio.get_running_loop().time() + limits.wait
        self._note = ""
        self._notices = 0
        self._task_id: str | None = None
        self._opening: asyncio.Future[Event] | None = None  # A send's first event, which has the task's id.
        self._elicited = ""  # What passed between the agent and the user, which the model has not seen.

    async def send(
        self, agent_id: str, parts: list[Content], values: Mapping[str, Any], metadata: Mapping[str, str] | None = None
    ) -> Outcome:
        task, context = values.get("task_id"), values.get("context_id")
        if task and (owner := (await self._tasks.record(task)).agent) != agent_id:
            raise Mistake(f'That task belongs to another agent. Use agent_id="{owner}".')
        agent = connection_to(self._view.tasks(agent_id, outside=True))
        question = values.get("question_id") if task else None
        # A call that asks its user sends several messages, and the key is the first one's.
        key, self._key = self._key, None
        stream = agent.stream(
            *parts, task=task, context=context, metadata=metadata, question=question, idempotency_key=key
        )
        # Neither the time limit nor a cancel may cut this short: without the id, the task would be lost.
        self._opening = asyncio.create_task(anext(stream), name="anya2a-mcp-send")
        task_id = (await asyncio.shield(self._opening)).task_id or ""
        with suppress(TimeoutError):
            # Only the sender is told of an error that the agent answered with.
            async with aclosing(stream), self._reporting(), asyncio.timeout_at(self._until):
                async for event in stream:
                    self._take_note(event.note)
        return await self.get(task_id, 0)

    async def get(self, task_id: str, offset: int) -> Outcome:
        turn = await self._read(task_id)
        question = turn.reply.question
        # A form must not ask for credentials, and it cannot show files or pages.
        fits = turn.reply.state is State.INPUT_REQUIRED and not turn.parts and len(turn.text) <= self._limits.page_size
        if question and fits and self._can_elicit():
            message = f"{turn.agent_id} asks:\n" + f"{turn.text}\n\n{question}".lstrip()
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                form = types.ElicitRequest(
                    params=types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
                )
                state = f"{task_id} {turn.question_id}"
                return types.InputRequiredResult(input_requests={_ANSWER: form}, request_state=state)
            if answer := await self._elicit(message):
                return await self._answer(turn, answer)
        return self._result(turn, offset)

    async def resume(self, state: str, responses: Mapping[str, Any]) -> Outcome:
        """Carry on with what the user said to a question, for clients that ask and then call again."""
        task_id, _, question_id = state.partition(" ")
        turn, answer = await self._read(task_id), _typed(responses.get(_ANSWER))
        if answer and question_id != turn.question_id:
            self._elicited = _NOT_TAKEN
            return await self.get(task_id, 0)
        self._key = None  # The request repeats that of the first message.
        return await self._answer(turn, answer) if answer else self._result(turn, 0)

    async def cancel(self) -> None:
        try:
            task_id = (await self._opening).task_id if self._opening else self._task_id
            if task_id and not self._view.closing:
                await self._tasks.cancel(task_id)
        except Error as error:
            logger.warning("A client canceled its call, but the task was not canceled: %s", error)

    async def _read(self, task_id: str) -> LatestTurn:
        self._task_id = task_id
        async with self._reporting():
            return await read_turn(self._tasks, task_id, self._until, self._take_note)

    async def _answer(self, turn: LatestTurn, answer: str) -> Outcome:
        exchange = f"[The agent asked: {turn.reply.question} The user answered: {answer}]"
        earlier, task_id = self._elicited, turn.reply.task_id or ""
        self._elicited += f"{turn.text}\n{exchange}\n".lstrip()
        try:
            return await self.send(turn.agent_id, [answer], {"task_id": task_id, "question_id": turn.question_id})
        except QuestionClosed:
            self._elicited = earlier + _NOT_TAKEN
            return await self.get(task_id, 0)

    def _take_note(self, note: str) -> None:
        self._note = note or self._note

    @asynccontextmanager
    async def _reporting(self) -> AsyncIterator[None]:
        async def report() -> None:
            delay = min(0.25, self._limits.wait / 4)
            while True:
                await asyncio.sleep(delay)
                self._notices, delay = self._notices + 1, _PROGRESS_SECONDS
                await self._context.session.report_progress(self._notices, None, self._note[:200] or State.WORKING)

        reporter = asyncio.create_task(report(), name="anya2a-progress")
        try:
            yield
        finally:
            reporter.cancel()

    def _can_elicit(self) -> bool:
        capabilities = self._context.session.client_capabilities
        offered = capabilities.elicitation if capabilities else None
        return offered is not None and (offered.form is not None or offered.url is None)

    async def _elicit(self, message: str) -> str | None:
        """What the user typed. If they decline or take too long, the question goes to the model instead."""
        with suppress(TimeoutError, MCPError):
            async with asyncio.timeout_at(self._until):
                return _typed(await self._context.session.elicit_form(message, _FORM, self._context.request_id))
        return None

    def _result(self, turn: LatestTurn, offset: int) -> types.CallToolResult:
        reply, size = turn.reply, self._limits.page_size
        text = turn.text_from(offset, size)
        shown, following = content.page(text, offset, size)
        how = f'call send_message with agent_id="{turn.agent_id}", your answer as message'
        closing = results.closing(reply, f'{how}, question_id="{turn.question_id}"')
        rest = f'For the rest, call get_task with task_id="{reply.task_id}" and offset={following or len(text)}.'
        if following:
            closing += f"\nThere are {len(text) - following:,} more characters. {rest}"
        elif not turn.settled:
            closing += f"\nThe task is still working{f' ({turn.note[:200]})' if turn.note else ''}. {rest}"
        arrived = set(map(id, turn.parts))
        blocks = [
            content.block(part, content.part_uri(reply.task_id or "", number), size, self._context.protocol_version)
            for number, part in enumerate(results.attached(reply) if turn.settled and not following else ())
            if id(part) in arrived
        ]
        shown = self._elicited + shown
        return content.text_result(f"{shown}\n\n{closing}" if shown else closing, *blocks, is_error=bool(reply.reason))


def _typed(response: Any) -> str | None:
    if isinstance(response, types.ElicitResult) and response.action == "accept" and response.content:
        return str(response.content.get(_ANSWER) or "") or None
    return None
