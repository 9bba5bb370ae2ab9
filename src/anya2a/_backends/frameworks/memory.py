"""What the finished turns of a context leave for its later ones.

It is saved with the context, so it is its owner's alone. Each turn adds one entry and none is ever changed. So a turn
stores only how many there were when it began, and a replay sees the same ones, whatever has been added since.
"""

from typing import Any

from anya2a._backends.durable.marks import step
from anya2a._backends.frameworks.kinds import Framework
from anya2a._backends.function.turn import Turn


class Memory:
    def __init__(self, turn: Turn, framework: Framework) -> None:
        self._turn, self._key = turn, framework

    async def read(self) -> list[Any]:
        """The items of all earlier turns, oldest first."""

        async def count() -> int:
            return len(self._entries())

        seen = await self._turn.step(step(count, name="memory", key=self._key))
        return [item for entry in self._entries()[:seen] for item in entry["items"]]

    async def add(self, items: list[Any]) -> None:
        entries, task = self._entries(), self._turn.task_id
        if all(entry["task"] != task for entry in entries):
            await self._turn.save(context={self._key: [*entries, {"task": task, "items": items}]}, wait=False)

    def _entries(self) -> list[dict[str, Any]]:
        # Not `turn.context_saved`, which would store a copy with every turn.
        return list(self._turn.replay.link.backend.context_saved.get(self._key, ()))
