"""A task's latest turn, read from the log.

Its text is the pieces in the order that they were committed. That only ever grows, so an offset into it means the
same in every call and in every bridge.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

from anya2a._hub.tasks import HubTasks
from anya2a._model.answer import Answer, Event, Reply
from anya2a._model.content import Part
from anya2a._model.task import SETTLED, State
from anya2a._tools import results

_REWRITTEN = "\n[The agent rewrote its answer. The new one follows.]\n"


class LatestTurn:
    def __init__(self, agent_id: str, open_question: str | None) -> None:
        self._open_question = open_question
        self._answer = Answer()
        self._pieces: list[str] = []
        self._closed = False
        self.agent_id = agent_id
        #: The files and data that came in this turn.
        self.parts: list[Part] = []
        self.note = ""

    @property
    def reply(self) -> Reply:
        return self._answer.reply()

    @property
    def question_id(self) -> str | None:
        """A question that format 1 stored has its id only in the task's record."""
        reply = self.reply
        return reply.question_id or (reply.question and self._open_question)

    @property
    def settled(self) -> bool:
        return self.reply.state in SETTLED | {State.UNKNOWN}

    @property
    def text(self) -> str:
        """Lines for files and data come last, and so only once nothing can come before them."""
        return results.body("".join(self._pieces), self.parts if self.settled else [])

    def _add(self, step: Event) -> None:
        if self._closed:  # An agent that stays alive for its answers has several exchanges in one turn.
            self._pieces, self.parts = [], []
        self._closed = step.kind == "usage"
        if step.text:
            self._pieces.append(_REWRITTEN + step.text if step.replaces else step.text)
        self.parts += step.artifact.parts if step.artifact else ()
        self.note = step.note or self.note


async def read_turn(tasks: HubTasks, task_id: str, until: float, on_note: Callable[[str], None]) -> LatestTurn:
    """All that the log has now, and then whatever comes before the loop's time `until`."""
    record = await tasks.record(task_id)
    turn, cursor = (
        LatestTurn(record.agent, record.question),
        record.turn + 1,
    )  # A turn opens with its message and a status.
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as limit, aclosing(tasks.watch(record.id, after=cursor)) as events:
            async for event in events:
                for step in turn._answer.add(event):
                    turn._add(step)
                on_note(turn.note)
                if cursor == record.head:
                    limit.reschedule(until)
                cursor += 1
    return turn
