"""A task's latest turn, read from the log.

Its text is the pieces in the order that they were committed. That only ever grows, so an offset into it means the
same in every call and in every bridge.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

from anya2a._hub.tasks import HubTasks
from anya2a._model.answer import NO_ANSWER, Answer, Reply
from anya2a._model.content import Part
from anya2a._model.task import SETTLED, State, StreamEvent
from anya2a._tools import results

_REWRITTEN = "\n[The agent rewrote its answer. The new one follows.]\n"


class LatestTurn:
    def __init__(self, agent_id: str, open_question: str | None) -> None:
        self._open_question = open_question
        self._answer = Answer()
        self._whole: list[str] = []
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

    def text_from(self, offset: int, page_size: int) -> str:
        """A reader who is given all of a finished answer at once needs nothing that the agent took back."""
        whole = results.body("".join(self._whole), self.parts) if self.settled and not offset else ""
        return whole if 0 < len(whole) <= page_size else self.text or NO_ANSWER * (self.note == NO_ANSWER)

    def add(self, event: StreamEvent) -> None:
        for step in self._answer.add(event):
            if self._closed:  # An agent that stays alive for its answers has several exchanges in one turn.
                self._pieces, self._whole, self.parts = [], [], []
            self._closed = step.kind == "usage"
            if step.replaces:
                self._whole = []
            self._whole.append(step.text)
            self._pieces.append(_REWRITTEN + step.text if step.starts_over else step.unsaid)
            self.parts += step.artifact.parts if step.artifact else ()
            self.note = step.note if step.note and step.kind != "reasoning" else self.note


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
                turn.add(event)
                on_note(turn.note)
                if cursor == record.head:
                    limit.reschedule(until)
                cursor += 1
    return turn
