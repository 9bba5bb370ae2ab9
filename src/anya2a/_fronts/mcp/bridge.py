"""The MCP server. Its handshake needs neither the hub nor any agent."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

import anya2a
from anya2a._fronts.a2a.cards import own_card
from anya2a._fronts.mcp import catalog, content
from anya2a._fronts.mcp.call import Call, Context, Mistake, Outcome
from anya2a._hub.background import Background
from anya2a._hub.view import View
from anya2a._model import exact, ids
from anya2a._model.answer import reply_of
from anya2a._model.errors import Error, TaskEnded, TaskNotFound, UsageError
from anya2a._model.idempotency import key_in
from anya2a._model.origin import depth_in
from anya2a._model.settings import McpSettings
from anya2a._tools import results
from anya2a._tools.arguments import attachments, checked
from anya2a._tools.skills import Tool, tools_of
from anya2a._tools.toolbox import no_such_tool

logger = logging.getLogger("anya2a")

#: Seconds that a listing waits for cards. Some clients ask for the tools only once, and give up after 10.
_DISCOVERY_WAIT = 5.0
#: Seconds between a call's interruption and the notice that says it was a cancel. They are one message.
_NOTICE_WAIT = 1.0
#: Set when the client of the HTTP request in hand has gone.
CLIENT_LEFT: ContextVar[asyncio.Event | None] = ContextVar("client_left", default=None)


class Bridge:
    def __init__(self, view: Callable[[int], Awaitable[View]], limits: McpSettings) -> None:
        """`view` gives the hub for the bridge's principal, at a request's depth."""
        self._view = view
        self._limits = limits
        self._skills: dict[str, Tool] = {}
        #: The calls that have not returned, by session and request.
        self._running: dict[tuple[str | None, str], Call] = {}
        self._cancels = Background()
        self.server: Server[Any] = Server(
            "anya2a",
            version=anya2a.__version__,
            instructions="Use list_agents to find an agent, and send_message to ask it for help.",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=_no_resources,
            on_read_resource=self._read_resource,
        )
        self.server.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._cancelled
        )

    async def finish(self) -> None:
        """Wait for the cancels that clients asked for."""
        await asyncio.gather(*self._cancels.tasks)

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        if self._limits.skills:
            await self._discover_skills()
        tools = [catalog.described(name, *about) for name, about in catalog.FIXED.items()]
        tools += [catalog.described(tool.name, tool.description, tool.arguments) for tool in self._skills.values()]
        return types.ListToolsResult(tools=tools)

    async def _discover_skills(self) -> None:
        try:
            cards = await catalog.cards_within(await self._view(0), _DISCOVERY_WAIT)
        except Error as error:
            logger.error("%s", error)
        else:
            self._skills = tools_of({key: card for key, card in cards.items() if card}, catalog.MAX_NAME)

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        key = _key(context, context.request_id)
        try:
            headers = context.request.headers if context.request else {}
            view = await self._view(depth_in(headers))
            call = self._running[key] = Call(view, context, self._limits, key_in(headers))
            reporter = asyncio.create_task(call.report_progress(), name="anya2a-progress")
            try:
                outcome = await self._dispatch(view, call, params)
            finally:
                reporter.cancel()
        except asyncio.CancelledError:
            # A client that goes away only detaches, except in the revision where that is how it cancels over HTTP.
            if (left := CLIENT_LEFT.get()) and left.is_set() and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                self._cancel(key)
            asyncio.get_running_loop().call_later(_NOTICE_WAIT, self._running.pop, key, None)
            raise
        except Exception as error:
            outcome = content.text_result(_reason(error), is_error=True)
        self._running.pop(key, None)
        return outcome

    async def _dispatch(self, view: View, call: Call, params: types.CallToolRequestParams) -> Outcome:
        name, given = params.name, params.arguments
        if len(exact.dumps(given)) > self._limits.max_message:
            raise Mistake(f"The message is over the limit of {self._limits.max_message:,} bytes.")
        if params.request_state:
            return await call.resume(params.request_state, params.input_responses or {})
        if name not in catalog.FIXED and name not in self._skills and self._limits.skills:
            await self._discover_skills()
        tool = self._skills.get(name)
        if tool is None and name not in catalog.FIXED:
            raise Mistake(no_such_tool(name, [*catalog.FIXED, *self._skills]))
        try:
            values = checked(given, tool.arguments if tool else catalog.FIXED[name][1])
            parts = attachments(values, tool.input_modes if tool else ())
        except UsageError as error:
            raise Mistake(error.message) from None
        if tool:
            return await call.send(tool.agent_key, [values["query"], *parts], values, tool.metadata)
        if name == "send_message":
            return await call.send(await self._agent_id(view, values), [values["message"], *parts], values)
        if name == "get_task":
            return await call.get(values["task_id"], values.get("offset", 0))
        if name == "cancel_task":
            reply = reply_of(await view.tasks().cancel(values["task_id"]))
            return content.text_result(results.closing(reply, None))
        shown, following = content.page(
            await self._about(view, name, values), values.get("offset", 0), self._limits.page_size
        )
        return content.text_result(
            f"{shown}\n\nThere is more. Call {name} again with offset={following}." if following else shown
        )

    async def _about(self, view: View, name: str, values: Mapping[str, Any]) -> str:
        if name == "list_agents":
            cards = await catalog.cards_within(view, min(_DISCOVERY_WAIT, self._limits.wait))
            return catalog.listing(cards, list(view.unlisted()), values.get("skill", ""))
        card = await own_card(view, await self._agent_id(view, values))
        if card is None:
            raise Mistake("The agent could not be reached.")
        return catalog.card_text(card)

    async def _agent_id(self, view: View, values: Mapping[str, Any]) -> str:
        name, found = values["agent_id"].strip(), []
        with suppress(TimeoutError):
            found = await asyncio.wait_for(view.find(name), _DISCOVERY_WAIT)
            if not found:
                await view.refresh(_DISCOVERY_WAIT, patient=False)
        if len(found) == 1:
            return found[0]
        if error := view.unlisted().get(name.partition("/")[0]):
            raise Mistake(f"This provider's agents cannot be listed. {error.plain}")
        known = await view.agent_ids()
        if found := ids.matches(name, known):
            raise Mistake(f"{name!r} could mean {' or '.join(found)}. Give the whole id.")
        raise Mistake(f"There is no agent {name[:300]!r}. The agents are: {', '.join(known) or 'none'}.")

    async def _cancelled(self, context: Context, params: types.CancelledNotificationParams) -> None:
        self._cancel(_key(context, params.request_id))

    def _cancel(self, key: tuple[str | None, str]) -> None:
        """OpenCode also sends a notice for calls that have returned. Those are no longer here."""
        if (call := self._running.pop(key, None)) is not None:
            self._cancels.start(call.cancel(), "mcp-cancel")

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        task_id, number = content.read_part_uri(params.uri) or ("", 0)
        try:
            tasks = (await self._view(0)).tasks()
            part = results.attached(reply_of(await tasks.get(task_id)))[number]
        except (TaskNotFound, IndexError):
            raise MCPError(types.INVALID_PARAMS, "There is no such resource.") from None
        except Error as error:
            raise MCPError(types.INTERNAL_ERROR, _reason(error)) from None
        return types.ReadResourceResult(contents=[content.resource(part, params.uri)])


def _reason(error: Exception) -> str:
    if not isinstance(error, Error):
        logger.error("A tool call failed", exc_info=error)
        return "The bridge failed. The details went to its stderr."
    if isinstance(error, TaskNotFound):
        return f"{error.plain}. Pass the task_id of an earlier result exactly. A context_id is not one."
    if error.plain != error.message and not isinstance(error, TaskEnded):
        logger.warning("%s", error)
    why = results.plain(error)
    return f'{why} (task_id="{error.task_id}")' if error.task_id else why


def _key(context: Context, request_id: object) -> tuple[str | None, str]:
    if context.request is None:
        return None, str(request_id)
    # Request ids are the client's own, so over HTTP they are unique only within a session, or a connection.
    return context.request.headers.get("mcp-session-id") or f"{id(context.request)}", str(request_id)


async def _no_resources(context: Context, params: object) -> types.ListResourcesResult:
    """Files are reached by the links in results."""
    return types.ListResourcesResult(resources=[])
