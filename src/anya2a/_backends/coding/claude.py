"""Claude Code's stream-json protocol."""

from typing import Any

from anya2a._backends.coding.exchange import CliFailed, Exchange
from anya2a._backends.coding.session import Session
from anya2a._model.approval import ToolUse

_DENIED = {"behavior": "deny", "message": "Permission was denied."}


class ClaudeSession(Session):
    async def prompt(self, text: str, exchange: Exchange) -> None:
        # `client_composed` turns off slash commands and `@path`.
        self.send({"type": "user", "client_composed": True, "message": {"role": "user", "content": text}})
        uses: dict[str, ToolUse] = {}
        streamed = False
        while True:
            message = await self.receive()
            if message.get("type") in ("stream_event", "assistant") and not message.get("error"):
                await exchange.remember(session=message["session_id"])  # Only now is there anything to resume.
            match message:
                case {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": str(piece)}}}:
                    streamed = True
                    await exchange.write(piece)
                case {"type": "assistant", "error": "authentication_failed"}:
                    raise self.logged_out()
                case {"type": "assistant" | "user", "message": {"content": list(blocks)}} if not message.get("error"):
                    for block in blocks:
                        match block:
                            case {"type": "text", "text": str(whole)} if message["type"] == "assistant":
                                # It repeats the deltas, unless Claude Code fell back to a request with none.
                                await exchange.write("" if streamed else whole)
                                streamed = False
                            case {"type": "tool_use", "id": str(key), "name": str(name)}:
                                uses[key] = _tool_use(key, name, block.get("input"))
                                await exchange.tool(uses[key], "started")
                            case {"type": "tool_result", "tool_use_id": str(key)} if key in uses:
                                await exchange.tool(uses.pop(key), "failed" if block.get("is_error") else "completed")
                case {"type": "control_request", "request_id": key, "request": dict(request)}:
                    response = {"request_id": key, **await self._answer(request, exchange)}
                    self.send({"type": "control_response", "response": response})
                case {"type": "result"}:
                    return await self._finish(message, exchange)

    async def _answer(self, request: dict[str, Any], exchange: Exchange) -> dict[str, Any]:
        match request:
            case {"subtype": "can_use_tool", "tool_name": str(name), "input": given}:
                allowed = await exchange.allows(_tool_use(request.get("tool_use_id", ""), name, given))
                decision = {"behavior": "allow", "updatedInput": given} if allowed else _DENIED
                return {"subtype": "success", "response": decision}
        return {"subtype": "error", "error": "Not supported."}

    async def _finish(self, result: dict[str, Any], exchange: Exchange) -> None:
        why = str(result.get("result") or " ".join(result.get("errors") or ()) or result.get("subtype"))
        if result.get("is_error") and why.startswith("No conversation found"):
            raise self.conversation_lost()
        await exchange.count(result.get("usage") or {}, result.get("total_cost_usd"))
        if result.get("is_error"):  # Its `subtype` says "success" even then.
            raise CliFailed(f"failed: {why}")


def _tool_use(key: str, name: str, given: Any) -> ToolUse:
    match given:
        case {"command": str(subject)} | {"file_path": str(subject)} | {"pattern": str(subject)}:
            return ToolUse(id=key, tool=name, title=f"{name}: {subject}", input=given)
    return ToolUse(id=key, tool=name, title=name, input=given)
