"""From an utterance to its spoken answer.

Every utterance is answered with at least one sentence, and then with an end, whatever goes wrong. The turns of one
satellite's session run in order, and no others wait for them.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import cast
from weakref import WeakValueDictionary

from msgspec import Struct

from anya2a._api.connection import Connection, Stream
from anya2a._fronts.voice.script import Script
from anya2a._hub.tasks import HubTasks
from anya2a._model.errors import (
    AgentError,
    Error,
    OutcomeUnknown,
    QuestionClosed,
    Refused,
    StorageError,
    Timeout,
    Unreachable,
    UsageError,
)
from anya2a._model.task import State

logger = logging.getLogger("anya2a")

UNHEARD = "Sorry, I did not catch that."
EMPTY = "Sorry, the agent had no answer."
FAILED = "Sorry, the agent could not do that."
#: The first that fits is said.
APOLOGIES: dict[type[Exception], str] = {
    UsageError: "Sorry, I am not configured correctly.",
    StorageError: "Sorry, I cannot use my task log.",
    Refused: "Sorry, the agent refused my request.",
    OutcomeUnknown: "Sorry, I lost touch with the agent, so the outcome is unknown. It may have done that.",
    Unreachable: "Sorry, I could not reach the agent.",
    Timeout: "Sorry, the agent took too long to answer.",
    QuestionClosed: "Sorry, that question is no longer open. Please ask again.",
    AgentError: "Sorry, the agent answered with an error.",
    Exception: "Sorry, something went wrong.",
}

#: Seconds between looks for whole sentences, and of silence that count as a pause in the agent's text.
_LOOK, _PAUSE = 0.05, 0.6
#: Characters of an answer that are read before other satellites get their turn.
_SLICE = 4096


class Utterance(Struct, frozen=True):
    text: str
    lang: str
    #: Tells the speaker from others who use the same session.
    satellite: str
    #: The conversation. With none, the utterance stands alone.
    session: str | None


class Speech(Struct, frozen=True):
    text: str
    #: The agent waits for an answer to this.
    listen: bool = False


#: Delivers a sentence, or None for the end of the answer.
Say = Callable[[Speech | None], Awaitable[None]]


class Voice:
    def __init__(self, agent: Connection, timeout: float, streaming: bool) -> None:
        self._agent = agent
        self._timeout = timeout
        self._streaming = streaming
        self._turns: WeakValueDictionary[tuple[str, str | None], asyncio.Lock] = WeakValueDictionary()

    async def open(self) -> None:
        """Find faults in the settings now, rather than at the first utterance. Each utterance tries again."""
        try:
            await self._agent.__aenter__()
        except Error as error:
            logger.warning("Satellites will hear an apology until this is fixed: %s", error)

    async def aclose(self) -> None:
        await self._agent.aclose()

    async def answer(self, heard: Utterance, say: Say) -> None:
        until = asyncio.get_running_loop().time() + self._timeout
        script, unfinished = Script(heard.lang), None
        async with self._turns.setdefault((heard.satellite, heard.session), asyncio.Lock()):
            try:
                rest = await self._turn(heard, script, say, until) if heard.text.strip() else [Speech(UNHEARD)]
            except Exception as error:
                is_ours = not isinstance(error, Error)
                logger.warning("No answer in session %s: %s", heard.session, error, exc_info=is_ours)
                rest = self._ending(script, next(text for kind, text in APOLOGIES.items() if isinstance(error, kind)))
                unfinished = error.task_id if isinstance(error, Timeout | OutcomeUnknown) else None
            for speech in (*rest, None):
                await say(speech)
        if unfinished:
            with suppress(Error):  # No one would hear its answer. The hub logs a refusal.
                await self._agent.cancel(unfinished)

    def _ending(self, script: Script, apology: str) -> list[Speech]:
        return [Speech(each) for each in (*(script.take() if self._streaming else ()), apology)]

    async def _turn(self, heard: Utterance, script: Script, say: Say, until: float) -> list[Speech]:
        """Say what may be said while the agent works, and return the rest."""
        if until - asyncio.get_running_loop().time() < self._timeout / 10:
            raise Timeout("The turns before this one used up its time, so it was not sent.")
        log, speaker = cast(HubTasks, await self._agent.tasks()), f"{heard.satellite} {heard.session}"
        asked = await log.take_question(speaker)
        metadata = {"lang": heard.lang} if heard.lang else None
        task, question = (asked.task_id, asked.question) if asked else (None, None)
        stream = self._agent.stream(heard.text, task=task, context=heard.session, metadata=metadata, question=question)
        reading = asyncio.create_task(self._read(stream, script, until), name="anya2a-voice-read")
        try:
            while self._streaming and not reading.done():
                for sentence in script.take():
                    await say(Speech(sentence))
                await asyncio.wait([reading], timeout=_LOOK)
            await reading
        finally:
            reading.cancel()
        reply = stream.reply
        if reply.state is not State.COMPLETED and not reply.question:
            logger.warning("Task %s is %s: %s", reply.task_id, reply.state, reply.reason)
            return self._ending(script, FAILED)
        if reply.question_id and reply.task_id and heard.session:
            await log.note_question(speaker, reply.task_id, reply.question_id)
        lines = script.finish(reply)
        if not (lines or script.has_spoken):
            logger.warning("Task %s ended with an empty reply, or with nothing that can be said.", reply.task_id)
            return [Speech(EMPTY)]
        return [Speech(line, bool(reply.question) and count == len(lines)) for count, line in enumerate(lines, 1)]

    async def _read(self, stream: Stream, script: Script, until: float) -> None:
        loop = asyncio.get_running_loop()
        pause = loop.call_later(_PAUSE, script.pause)
        try:
            async with asyncio.timeout_at(until), aclosing(stream):
                async for event in stream:
                    text = event.unsaid if self._streaming else event.text
                    if event.starts_over if self._streaming else event.replaces:
                        script.start_over()
                    if event.artifact:
                        script.attach(event.artifact)
                    for start in range(0, len(text), _SLICE):
                        pause.cancel()
                        script.write(text[start : start + _SLICE])
                        await asyncio.sleep(0)
                        pause = loop.call_later(_PAUSE, script.pause)
        except TimeoutError:
            raise Timeout(f"The timeout of {self._timeout:g} s passed.", task_id=stream.reply.task_id) from None
        finally:
            pause.cancel()
