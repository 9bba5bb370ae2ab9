"""The client's side of the Agent Client Protocol, version 1. Plain dicts let the agents add what they like."""

# Not on agent-client-protocol 1.1, with which a send of 100 chunks took 21 ms of CPU, against 12 ms. With only its
# untyped `Connection` it took 16 ms, and either way its import added about 1 s to the first send.

import asyncio
import logging
import uuid
from contextlib import suppress
from typing import Any

from anya2a._backends.coding.clis import CODEX
from anya2a._backends.coding.exchange import CliFailed, Exchange
from anya2a._backends.coding.session import Session
from anya2a._model.approval import ToolUse
from anya2a._model.errors import Code, Quoted

logger = logging.getLogger("anya2a")

#: A CLI starts in seconds, even on a busy machine. One that takes this long is waiting for something.
_START_SECONDS = 120
#: The silence that ends a turn. OpenCode 1.17 may send its last words just after its reply to the prompt.
_QUIET_SECONDS = 0.05
#: ACP's own code, and the HTTP status that Gemini CLI gives as a code.
_LOGGED_OUT = (-32000, 401)


class AcpSession(Session):
    _opened = False

    async def prompt(self, text: str, exchange: Exchange) -> None:
        if not self._opened:
            try:
                async with asyncio.timeout(_START_SECONDS):
                    await self._open()
            except TimeoutError:
                raise CliFailed(f"did not start in {_START_SECONDS} seconds. It may be waiting for a login.") from None
        await self._read_until_quiet(None)  # What it said out of turn, such as a banner, is no part of this answer.
        handler = _UpdateHandler(self, exchange)
        # Text alone: the agents read any file that a resource link names.
        result = await self._call("session/prompt", handler, sessionId=self.id, prompt=[{"type": "text", "text": text}])
        await self._read_until_quiet(handler)
        await exchange.remember(session=self.id)
        await exchange.count(result.get("usage") or {})
        reason = result.get("stopReason")
        if handler.failed:
            raise CliFailed(f"failed: {handler.notice.strip()}")
        if reason != "end_turn" and not (reason == "cancelled" and exchange.refused):  # As Codex ends at a refusal.
            raise CliFailed(f"stopped early: {reason}.")

    async def _open(self) -> None:
        # With no capabilities of ours, the agent does its own work on files and terminals.
        agent = await self._call("initialize", None, protocolVersion=1, clientCapabilities={})
        if agent.get("protocolVersion") != 1:
            raise CliFailed("does not speak version 1 of ACP.")
        workspace = {"cwd": self.cwd, "mcpServers": []}
        match agent.get("agentCapabilities"):
            case _ if self.id is None:
                self.id = (await self._call("session/new", None, **workspace)).get("sessionId")
            case {"loadSession": True}:
                await self._call("session/load", None, sessionId=self.id, **workspace)
            case {"sessionCapabilities": {"resume": dict()}}:
                await self._call("session/resume", None, sessionId=self.id, **workspace)
            case _:
                raise self.conversation_lost()
        self._opened = True

    async def _call(self, method: str, handler: "_UpdateHandler | None", **params: Any) -> dict[str, Any]:
        self.send({"jsonrpc": "2.0", "id": (request_id := str(uuid.uuid4())), "method": method, "params": params})
        return await self._result(request_id, method, handler)

    async def _read_until_quiet(self, handler: "_UpdateHandler | None") -> None:
        with suppress(TimeoutError, CliFailed):  # An agent that has exited is quiet too.
            await self._result("", "", handler, _QUIET_SECONDS)

    async def _result(
        self, request_id: str, method: str, handler: "_UpdateHandler | None", silence: float | None = None
    ) -> dict[str, Any]:
        """With no handler, updates are dropped. Loading a session replays it as updates."""
        while True:
            async with asyncio.timeout(silence):
                message = await self.receive()
            match message:
                case {"method": "session/update", "params": {"update": dict(update)}} if handler:
                    await handler.update(update)
                case {"method": "session/request_permission", "id": key, "params": dict(request)}:
                    outcome = await handler.permit(request) if handler else {"outcome": "cancelled"}
                    self.send({"jsonrpc": "2.0", "id": key, "result": {"outcome": outcome}})
                case {"method": _, "id": key}:
                    refusal = {"code": int(Code.METHOD_NOT_FOUND), "message": "Method not found"}
                    self.send({"jsonrpc": "2.0", "id": key, "error": refusal})
                case {"id": key, "error": dict(error)} if key == request_id:
                    logger.warning("%s answered %s with %r", self.cli.title, method, Quoted(error))
                    if error.get("code") in _LOGGED_OUT:
                        raise self.logged_out()
                    if method in ("session/load", "session/resume"):
                        raise CliFailed(f"could not continue this conversation ({error.get('message')}). Start anew.")
                    raise CliFailed(f"failed: {error.get('message')}")
                case {"id": key, "result": result} if key == request_id:
                    return result if isinstance(result, dict) else {}


class _UpdateHandler:
    """Passes on what the agent says during one prompt."""

    def __init__(self, session: AcpSession, exchange: Exchange) -> None:
        self._session = session
        self._exchange = exchange
        self._calls: dict[str, dict[str, Any]] = {}
        #: Codex says that a turn failed only in passing, and then gives the error as if it were its answer.
        self.failed = False
        self.notice = ""

    async def update(self, update: dict[str, Any]) -> None:
        exchange = self._exchange
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                if self._session.cli is CODEX and not update.get("messageId"):
                    self.notice = text
                    return
                await exchange.remember(session=self._session.id)  # Only now is there anything to load.
                await exchange.write(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update" as kind, "toolCallId": str()}:
                await exchange.remember(session=self._session.id)
                use, status = self._tool_use(update), update.get("status")
                if status in ("completed", "failed"):
                    await exchange.tool(use, status)
                elif kind == "tool_call":
                    await exchange.tool(use, "started")
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": amount}}:
                await exchange.count({}, amount)
            case {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}:
                self.failed = True

    async def permit(self, request: dict[str, Any]) -> dict[str, str]:
        allowed = await self._exchange.allows(self._tool_use(request.get("toolCall") or {}))
        # Never an option that lasts, since it would outlive the question.
        for option in request.get("options") or ():
            if option.get("kind") == ("allow_once" if allowed else "reject_once"):
                return {"outcome": "selected", "optionId": option["optionId"]}
        return {"outcome": "cancelled"}

    def _tool_use(self, update: dict[str, Any]) -> ToolUse:
        """A call with all that has been said of it."""
        call = self._calls.setdefault(key := str(update.get("toolCallId")), {})
        call |= {name: value for name, value in update.items() if value}
        # Gemini CLI gives no input, but shows an edit as a diff. Codex does the same for a patch.
        diffs = [each for each in call.get("content", ()) if each.get("type") == "diff"]
        edits = [{name: diff.get(name) for name in ("path", "newText", "oldText")} for diff in diffs]
        tool = str(call.get("kind", "other"))
        return ToolUse(
            id=key, tool=tool, title=str(call.get("title", tool)), input=call.get("rawInput") or edits or None
        )
