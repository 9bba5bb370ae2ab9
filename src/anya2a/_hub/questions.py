"""A turn's questions, one at a time.

Every question is posed in one way, whether the code that asks waits for the answer or returns. An answer for code
that waits is left in the task's inbox, and can be left there only while its question is open. So the inbox is read
once the question's closing is committed: an answer that came in time is found, and none is kept for a later question.
"""

import asyncio
from functools import cached_property, partial
from typing import cast

from msgspec.structs import replace

from anya2a._hub.background import despite_faults
from anya2a._hub.events.journal import Journal
from anya2a._hub.events.stamps import saying, stamped
from anya2a._model.content import Message
from anya2a._model.phases import Move
from anya2a._model.questions import with_question
from anya2a._model.stored import Record, reply_begins
from anya2a._model.task import Send, State, StatusUpdate
from anya2a._store.log import Log
from anya2a._store.records import Append, read_events


class Questions:
    def __init__(self, log: Log, journal: Journal, record: Record) -> None:
        self._log, self._journal, self._record = log, journal, record
        #: The id of the question that is open. A turn that is taken over may inherit one, and its answer.
        self.open = record.question
        self.may_have_answer = bool(record.question or record.answered)
        #: Progress, which would hide the question that is open.
        self.held_back: list[StatusUpdate] = []
        if record.answered:
            self.answered.set()

    @cached_property
    def asking(self) -> asyncio.Lock:
        """Held from before a question is posed until its answer is taken."""
        return asyncio.Lock()

    @cached_property
    def answered(self) -> asyncio.Event:
        return asyncio.Event()

    def pose(self, question: StatusUpdate, known_as: str = "") -> Append:
        """A new question's id is the number of its event, so no two of a task's are alike."""
        self.open, self.may_have_answer = known_as or str(self._journal.head + 1), True
        self.answered.clear()
        self._add(replace(question, metadata=with_question(question.metadata, self.open)))
        return self._journal.move(Move.WAIT, self.open)

    def notice_answer(self, question: str | None) -> None:
        if question == self.open:
            self.answered.set()

    def close(self) -> None:
        if self.open is not None:
            opening = reply_begins(self.open, self._journal.head)
            held_back, self.held_back, self.open = self.held_back, [], None
            for update in (*held_back, saying(State.WORKING)):
                self._add(update)
            self._journal.move(Move.CONTINUE).opening = opening

    async def take_answer(self, question: str | None = None) -> Message | None:
        """Move what the inbox holds to the events, and return it if it answers this question, which is closed."""
        if not self.may_have_answer:
            return None
        await self._journal.flush()
        posted = await despite_faults(partial(self._log.posted_answer, self._record.id))
        unread, self.may_have_answer = self.may_have_answer, False
        if posted is None or not unread:
            return None
        [answer] = read_events(b"[%b]" % posted[1])
        self._journal.add(answer)
        self._journal.change().takes_answer = True
        return cast(Send, answer).message if posted[0] == question else None

    def _add(self, update: StatusUpdate) -> None:
        self._journal.add(stamped(update, self._record, self._log.now()))
