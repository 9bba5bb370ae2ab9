"""One turn, as a CLI's session sees it: where its words, tool uses and requests for permission go."""

import asyncio
from collections.abc import Mapping
from typing import Any

from anya2a._backends.coding.settings import CodingProvider
from anya2a._model.approval import ToolUse, approves
from anya2a._model.content import Message, TextPart
from anya2a._model.interfaces import BackendTurn
from anya2a._model.task import State, Status, StatusUpdate

#: Our name for each count of tokens, then Claude Code's and ACP's.
_TOKEN_COUNTS = {
    "input_tokens": ("input_tokens", "inputTokens"),
    "output_tokens": ("output_tokens", "outputTokens"),
    "cache_read_tokens": ("cache_read_input_tokens", "cachedReadTokens"),
    "cache_write_tokens": ("cache_creation_input_tokens", "cachedWriteTokens"),
}


class CliFailed(Exception):
    """The turn failed. The text is for the caller, and follows the CLI's name."""


class Exchange:
    def __init__(self, turn: BackendTurn, title: str, provider: CodingProvider, exited: asyncio.Future[Any]) -> None:
        """`exited` is the CLI's end, which ends the wait for an answer that no one could act on."""
        self._turn = turn
        self._title = title
        self._permissions = provider.permissions
        self._approval_timeout = provider.approval_timeout
        self._exited = exited
        self._gap = ""  # What parts the next text from the last.
        self._written = False
        self._usage: dict[str, float] = {}
        self._cost_before = turn.context_saved.get("cost", 0)
        #: What was last refused, if the CLI has said nothing since.
        self.refused: ToolUse | None = None

    async def remember(self, **values: Any) -> None:
        """Keep values for the conversation's later turns."""
        if not values.items() <= self._turn.context_saved.items():
            await self._turn.save(context=values)

    async def write(self, text: str) -> None:
        if text:
            await self._turn.write(self._gap + text)
            self._gap, self._written, self.refused = "", True, None

    async def tool(self, use: ToolUse, status: str) -> None:
        self._gap = "\n\n" if self._written else ""
        await self._turn.emit(use.report(status))

    async def allows(self, use: ToolUse) -> bool:
        allowed = self._permissions == "allow"
        if self._permissions == "ask":
            question = self._turn.ask(*use.question(self._title), timeout=self._approval_timeout)
            asking = asyncio.create_task(question, name="anya2a-approval")
            try:
                await asyncio.wait([asking, self._exited], return_when=asyncio.FIRST_COMPLETED)
            finally:
                stopped = asking.cancel()
                await asyncio.wait([asking])  # It withdraws its question.
            if stopped:
                raise CliFailed("stopped while it waited for approval.")
            self._gap, self._written = "", False  # A question closes the text so far.
            if answer := asking.result():
                allowed = approves(answer)
            else:
                self._permissions = "read-only"  # Or a late yes could approve something that its sender never saw.
        self.refused = None if allowed else use
        return allowed

    async def count(self, usage: Mapping[str, Any], cost_so_far: Any = None) -> None:
        """The CLIs give tokens by the turn, and dollars by the conversation."""
        for ours, (claude, acp) in _TOKEN_COUNTS.items():
            if isinstance(count := usage.get(claude, usage.get(acp)), int):
                self._usage[ours] = count
        if isinstance(cost_so_far, int | float):
            before = self._cost_before if self._cost_before <= cost_so_far else 0
            self._usage["cost_usd"] = round(cost_so_far - before, 8)
            await self.remember(cost=cost_so_far)

    async def end(self, failure: CliFailed | None = None) -> None:
        if self.refused:  # OpenCode and Codex stop at a refusal without a word.
            self._gap = "\n\n" if self._written else ""
            await self.write(f"[Permission was denied, so this was not done: {self.refused.title}]")
        reason = Message((TextPart(f"{self._title} {failure}"),)) if failure else None
        status = Status(State.FAILED if failure else State.COMPLETED, reason)
        await self._turn.emit(StatusUpdate(status, {"usage": self._usage} if self._usage else None))
