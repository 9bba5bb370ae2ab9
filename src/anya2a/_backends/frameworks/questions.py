"""What the adapters ask the caller about tools."""

from contextlib import suppress
from typing import Any

from anya2a._backends.function.turn import Turn
from anya2a._model import exact
from anya2a._model.approval import ToolUse, approves

#: What a model is told.
REFUSED = "The user did not allow this call."
NOT_REPEATED = "This call was cut off, so whether it acted is unknown. The user chose not to have it run again."


def tool_use(call_id: str, tool: str, arguments: Any) -> ToolUse:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = exact.loads(arguments.encode())
    return ToolUse(call_id, tool, tool, arguments)


async def allows(turn: Turn, use: ToolUse) -> bool:
    answer = await turn.ask(*use.question("The agent"))
    return answer is not None and approves(answer)


async def allows_again(turn: Turn, use: ToolUse) -> bool:
    answer = await turn.ask(*use.question("This call was cut off, and may have acted already. The agent again"))
    return answer is not None and approves(answer)
