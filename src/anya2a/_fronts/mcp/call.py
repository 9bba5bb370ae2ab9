"""One tool call that runs or follows a task. It always answers before the client's own time limit."""

import asyncio
import itertools
import logging
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from anya2a._api.connection import connection_to
from anya2a._fronts.mcp import content
from anya2a._hub.view import View
from anya2a._model.answer import NO_ANSWER, Answer, Event
from anya2a._model.content import Content
from anya2a._model.errors import Error, QuestionClosed
from anya2a._model.settings import McpSettings
from anya2a._model.stored import Record
from anya2a._model.task import SETTLED, State
from anya2a._tools import results

logger = logging.getLogger("anya2a")

Context = ServerRequestContext[Any, Any]
Outcome = types.CallToolResult | types.InputRequiredResult

#: Seconds between progress notices. Some clients restart their timeout at each.
_PROGRESS_SECONDS = 2.0
_NOT_TAKEN = "[The user's answer was for a question that is closed, so it was not passed on.]\n"
_STOPPED = SETTLED | {State.UNKNOWN}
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
        self._answer = Answer()  # Of the task's latest turn, as far as it has been read.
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
            self._answer = stream.answer
            async with aclosing(stream), asyncio.timeout_at(self._until):
                async for _ in stream:
                    pass
        return await self.get(task_id, 0)

    async def get(self, task_id: str, offset: int) -> Outcome:
        record = await self._read(task_id)
        reply, text = self._answer.reply(), self._text()
        # A form must not ask for credentials, and it cannot show files or pages.
        fits = reply.state is State.INPUT_REQUIRED and not self._answer.attached and len(text) <= self._limits.page_size
        if fits and self._is_own(record) and self._can_elicit():
            message = f"{record.agent} asks:\n" + f"{text}\n\n{reply.question}".lstrip()
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                form = types.ElicitRequest(
                    params=types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
                )
                state = f"{task_id} {record.question}"
                return types.InputRequiredResult(input_requests={_ANSWER: form}, request_state=state)
            if answer := await self._elicit(message):
                return await self._pass_on(record, answer)
        return await self._result(record, offset)

    async def resume(self, state: str, responses: Mapping[str, Any]) -> Outcome:
        """Carry on with what the user said to a question, for clients that ask and then call again."""
        task_id, _, question_id = state.partition(" ")
        record, answer = await self._read(task_id), _typed(responses.get(_ANSWER))
        self._key = None  # The request repeats that of the first message.
        return await (
            self._pass_on(replace(record, question=question_id), answer) if answer else self._result(record, 0)
        )

    async def cancel(self) -> None:
        try:
            task_id = (await self._opening).task_id if self._opening else self._task_id
            if task_id and not self._view.closing:
                await self._tasks.cancel(task_id)
        except Error as error:
            logger.warning("A client canceled its call, but the task was not canceled: %s", error)

    async def report_progress(self) -> None:
        """Until it is canceled."""
        await asyncio.sleep(min(0.25, self._limits.wait / 4))
        for count in itertools.count(1):
            await self._context.session.report_progress(count, None, self._answer.note[:200] or State.WORKING)
            await asyncio.sleep(_PROGRESS_SECONDS)

    async def _read(self, task_id: str) -> Record:
        """Take in all that the log has of the latest turn, and whatever comes before the time is up."""
        self._task_id, self._answer, record = task_id, Answer(), await self._tasks.record(task_id)
        cursor = record.turn + 1  # A turn opens with its message and a status.
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, aclosing(self._tasks.watch(record.id, after=cursor)) as events:
                async for event in events:
                    self._answer.add(event)
                    if cursor == record.head:
                        limit.reschedule(self._until)
                    cursor += 1
        # A question that format 1 stored has its id only in the record.
        return replace(record, question=self._answer.reply().question_id or record.question)

    async def _pass_on(self, record: Record, answer: str) -> Outcome:
        earlier, asked = self._elicited, self._answer.reply().question
        self._elicited += f"{self._text()}\n[The agent asked: {asked} The user answered: {answer}]\n".lstrip()
        try:
            return await self.send(record.agent, [answer], {"task_id": record.id, "question_id": record.question})
        except QuestionClosed:
            self._elicited = earlier + _NOT_TAKEN
            return await self.get(record.id, 0)

    def _text(self, offset: int = 0) -> str:
        """It only ever grows, so an offset into it means the same in every call and in every bridge."""
        answer, reply = self._answer, self._answer.reply()
        settled = reply.state in _STOPPED
        # A reader who is given all of a finished answer at once needs nothing that the agent took back.
        if settled and not offset and 0 < len(results.body(answer.text, answer.attached)) <= self._limits.page_size:
            return results.body(results.before(reply.question, answer.text), answer.attached)
        # Lines for files and data come last, and so only once nothing can come before them.
        return results.body("".join(answer.piped), answer.attached if settled else []) or NO_ANSWER * (
            answer.note == NO_ANSWER
        )

    def _is_own(self, record: Record) -> bool:
        """An operator can read another's task, but not answer it."""
        return record.owner == self._view.principal.id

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

    async def _result(self, record: Record, offset: int) -> types.CallToolResult:
        reply, size, text, note = self._answer.reply(), self._limits.page_size, self._text(offset), self._answer.note
        settled = reply.state in _STOPPED
        shown, following = content.page(text, offset, size)
        how = f'call send_message with agent_id="{record.agent}", your answer as message'
        closing = results.closing(reply, f'{how}, question_id="{record.question}"' if self._is_own(record) else None)
        if retry := await self._view.retries().retry_of(record):
            closing += f'\nIt was retried. For the retry, call get_task with task_id="{retry}".'
        rest = f'For the rest, call get_task with task_id="{reply.task_id}" and offset={following or len(text)}.'
        if following:
            closing += f"\nThere are {len(text) - following:,} more characters. {rest}"
        elif not settled:
            closing += f"\nThe task is still working{f' ({note[:200]})' if note else ''}. {rest}"
        arrived = set(map(id, self._answer.attached))
        blocks = [
            content.block(part, content.part_uri(reply.task_id or "", number), size, self._context.protocol_version)
            for number, part in enumerate(results.attached(reply) if settled and not following else ())
            if id(part) in arrived
        ]
        shown = self._elicited + (shown if following else results.before(reply.question, shown))
        return content.text_result(f"{shown}\n\n{closing}" if shown else closing, *blocks, is_error=bool(reply.reason))


def _typed(response: Any) -> str | None:
    if isinstance(response, types.ElicitResult) and response.action == "accept" and response.content:
        return str(response.content.get(_ANSWER) or "") or None
    return None
