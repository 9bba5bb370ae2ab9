"""One tool call that runs or follows a task. It always answers before the client's own time limit."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Struct

from anya2a._connection import Connection, Stream
from anya2a._fronts.mcp import content
from anya2a._hub.hub import Hub
from anya2a._hub.tasks import HubTasks
from anya2a._model.answer import Event, Reply
from anya2a._model.content import Content, Part
from anya2a._model.errors import Error
from anya2a._model.task import SETTLED, State
from anya2a._tools import results

logger = logging.getLogger("anya2a")

Context = ServerRequestContext[Any, Any]
Outcome = types.CallToolResult | types.InputRequiredResult

#: Seconds between progress notices. Some clients restart their timeout at each.
_PROGRESS_SECONDS = 2.0
_ANSWER = "answer"
_FORM = {"type": "object", "properties": {_ANSWER: {"type": "string", "title": "Your answer"}}, "required": [_ANSWER]}


class Limits(Struct, frozen=True):
    skills: bool
    #: Seconds after which a task that is still working is handed back.
    wait: float
    max_message: int
    page_size: int


class Call:
    def __init__(self, hub: Hub, context: Context, limits: Limits) -> None:
        self._hub = hub
        self._context = context
        self._limits = limits
        self._until = asyncio.get_running_loop().time() + limits.wait
        self._note = "working"
        self._notices = 0
        self._opening: asyncio.Future[Event] | None = None  # The first event, which has the task's id.

    async def send(
        self, agent_id: str, parts: list[Content], values: Mapping[str, Any], metadata: Mapping[str, str] | None = None
    ) -> Outcome:
        task, context = values.get("task_id"), values.get("context_id")
        stream = self._agent(agent_id).stream(*parts, task=task, context=context, metadata=metadata)
        return await self._conclude(agent_id, *await self._follow(stream), offset=None)

    async def get(self, task_id: str, offset: int) -> Outcome:
        agent_id = (await HubTasks(self._hub, None).record(task_id)).agent
        return await self._conclude(agent_id, *await self._follow(self._agent(None).watch(task_id)), offset=offset)

    async def resume(self, task_id: str, responses: Mapping[str, Any]) -> Outcome:
        """Carry on with what the user said to a question, for clients that ask and then call again."""
        agent_id = (await HubTasks(self._hub, None).record(task_id)).agent
        if answer := _typed(responses.get(_ANSWER)):
            return await self.send(agent_id, [answer], {"task_id": task_id})
        reply = await self._agent(None).get(task_id)
        return await self._result(agent_id, reply, results.attached(reply), 0)

    async def cancel(self) -> None:
        if self._opening and not self._hub.closing:
            try:
                await HubTasks(self._hub, None).cancel((await self._opening).task_id or "")
            except Error as error:
                logger.warning("A client canceled its call, but the task was not canceled: %s", error)

    def _agent(self, agent_id: str | None) -> Connection:
        return Connection._over(HubTasks(self._hub, agent_id, outside=True))

    async def _follow(self, stream: Stream) -> tuple[Reply, list[Part]]:
        # Neither the time limit nor a cancel may cut this short: without the id, the task would be lost.
        self._opening = asyncio.ensure_future(anext(stream))
        first = await asyncio.shield(self._opening)
        arrived: list[Part] = list(first.artifact.parts if first.artifact else ())
        async with aclosing(stream):
            reporting = asyncio.create_task(self._report(), name="anya2a-progress")
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._until):
                        async for event in stream:
                            arrived += event.artifact.parts if event.artifact else ()
                            self._note = event.note or self._note
            finally:
                reporting.cancel()
        return stream.reply, arrived

    async def _report(self) -> None:
        delay = min(0.25, self._limits.wait / 4)
        while True:
            await asyncio.sleep(delay)
            self._notices, delay = self._notices + 1, _PROGRESS_SECONDS
            await self._context.session.report_progress(self._notices, None, self._note[:200])

    async def _conclude(self, agent_id: str, reply: Reply, arrived: list[Part], *, offset: int | None) -> Outcome:
        # A form must not ask for credentials. And one that is shown again at each page would be no help.
        if (
            reply.state is State.INPUT_REQUIRED
            and reply.question
            and reply.task_id
            and self._can_elicit()
            and not offset
        ):
            said = "\n\n".join(filter(None, (results.answer_text(reply)[-self._limits.page_size :], reply.question)))
            form = types.ElicitRequestFormParams(message=f"{agent_id} asks:\n{said}", requested_schema=_FORM)
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                asked: types.InputRequests = {_ANSWER: types.ElicitRequest(params=form)}
                return types.InputRequiredResult(input_requests=asked, request_state=reply.task_id)
            if answer := await self._elicit(form):
                return await self.send(agent_id, [answer], {"task_id": reply.task_id})
        return await self._result(agent_id, reply, arrived, offset)

    def _can_elicit(self) -> bool:
        capabilities = self._context.session.client_capabilities
        offered = capabilities.elicitation if capabilities else None
        return offered is not None and (offered.form is not None or offered.url is None)

    async def _elicit(self, form: types.ElicitRequestFormParams) -> str | None:
        """What the user typed. If they decline or take too long, the question goes to the model instead."""
        with suppress(TimeoutError, MCPError):
            async with asyncio.timeout_at(self._until):
                session = self._context.session
                return _typed(await session.elicit_form(form.message, _FORM, self._context.request_id))
        return None

    async def _result(
        self, agent_id: str, reply: Reply, arrived: list[Part], offset: int | None
    ) -> types.CallToolResult:
        """`offset` is into the whole task's text. None means that `reply` is one turn, to be shown from its start."""
        size, settled = self._limits.page_size, reply.state in SETTLED or reply.state is State.UNKNOWN
        # Until the task settles, only its text has a place that will not move.
        text = results.body(reply, arrived if settled else [])
        if offset is None and (len(text) > size or not settled):
            whole = await self._agent(None).get(reply.task_id or "") if text else reply
            offset = max(results.answer_text(whole).rfind(results.answer_text(reply)), 0) if text else 0
            reply, arrived = whole, results.attached(whole)
            settled = reply.state in SETTLED or reply.state is State.UNKNOWN
            text = results.body(reply, arrived if settled else [])
        shown, following = content.page(text, offset or 0, size)
        closing = results.closing(reply, f'call send_message with agent_id="{agent_id}", your answer as message')
        if following is not None or not settled:
            why = f"There are {len(text) - following:,} more characters." if following else "The task is still working."
            how = f'call get_task with task_id="{reply.task_id}" and offset={following or len(text)}'
            closing += f"\n{why} For the rest, {how}."
        blocks = [
            content.block(part, content.part_uri(reply.task_id or "", number), size)
            for number, part in enumerate(results.attached(reply) if settled and following is None else ())
            if part in arrived
        ]
        return content.text_result(f"{shown}\n\n{closing}" if shown else closing, *blocks, is_error=bool(reply.reason))


def _typed(response: Any) -> str | None:
    accepted = isinstance(response, types.ElicitResult) and response.action == "accept"
    return str((response.content or {}).get(_ANSWER) or "") or None if accepted else None
