"""One turn with an agent, as its user takes it: shown as it comes, asked for approvals, and canceled by Ctrl-C."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from anya2a._api.sync import SyncConnection, SyncStream
from anya2a._cli.output import display
from anya2a._cli.output.text import INTERRUPTED, mute, warn, write_json
from anya2a._model.answer import Reply
from anya2a._model.errors import Error, OutcomeUnknown, QuestionClosed, TaskEnded, TaskNotFound, Timeout
from anya2a._model.task import SETTLED, State
from anya2a._tools.results import answer_text
from anya2a._wiring.connect import Settings, open_connection
from anya2a._wiring.local_gateway import shares_log
from anya2a._wiring.words import function_at, remote_at


def follow(stream: SyncStream, as_json: bool, asked_apart: Callable[[], bool] = bool) -> set[str]:
    """Show a stream to its end. Returns the ids of the artifacts that brought files or data."""
    screen, arrived = display.choose(as_json), set()
    try:
        for event in stream:
            if event.kind != "question" or not asked_apart():
                screen.event(event)
            if event.artifact:
                arrived.add(event.artifact.id)
    finally:
        screen.end()
    return arrived


def connect(agent: str, task: str | None, context: str | None, **settings: Unpack[Settings]) -> SyncConnection:
    mute("turns")
    connection = SyncConnection(open_connection(function_at(agent) or agent, settings, logged=True, recover=False))
    if remote_at(agent) and _goes_direct(connection, agent, task, context, settings):
        connection.close()
        return SyncConnection(open_connection(agent, settings, logged=False, recover=False))
    return connection


def _goes_direct(logged: SyncConnection, url: str, task: str | None, context: str | None, settings: Settings) -> bool:
    if task:
        try:
            logged.get(task)
        except TaskNotFound:  # We did not relay it, so it is one of the agent's own ids.
            return True
        return False
    if not asyncio.run(shares_log(url, settings)):
        return False
    # A conversation that we have relayed may have another id at the gateway, which only the relay knows.
    return not (context and any(each.state is not State.FAILED for each in logged.list(context=context)))


def take(
    connection: SyncConnection, stream: SyncStream, *, as_json: bool, folder: Path | None, asks: bool = False
) -> tuple[Reply, int]:
    """How the turn ended, and the exit status for that. With `asks`, approvals are settled within the turn."""

    def held_here() -> bool:
        """A request for approval would not outlive this process, so no later command could answer it."""
        return asks and connection.capabilities().approvals

    earlier: list[str] = []
    try:
        arrived = follow(stream, as_json, held_here)
        while (asked := stream.reply).question and asked.task_id and held_here():
            answer = _approval(asked.question)
            try:
                stream = connection.stream(answer, task=asked.task_id, question=asked.question_id)
                arrived |= follow(stream, as_json, held_here)
                earlier.append(answer_text(asked))
            except QuestionClosed:
                warn("The time to answer had passed, so it was denied. The whole answer follows.")
                stream, earlier = connection.watch(asked.task_id), []
                arrived |= follow(stream, as_json, held_here)
    except KeyboardInterrupt:
        reply = _cancel(connection, stream, held_here)
        if as_json:
            write_json(display.as_object(reply))
        return reply, INTERRUPTED
    except Error as error:
        if isinstance(error, TaskEnded):
            error.message = error.advising(f"leave out --task and give --context {error.context_id}")
        if as_json:
            write_json(display.as_object(_after(error, connection, stream.reply), error))
        raise
    reply = replace(stream.reply, text="\n".join(filter(None, [*earlier, stream.reply.text])))
    return reply, display.conclude(reply, as_json, folder, arrived)


def say_how_to_answer(asked: Reply, command: str = "") -> None:
    if asked.question_id:
        warn(f"With --question {asked.question_id}, an answer can reach no later question.")
    warn(f"Answer with {command}--task {asked.task_id}")


def _approval(question: str) -> str:
    warn(question)
    if not sys.stdin.isatty():
        warn('Denied, because there is no terminal to ask on. To allow everything, set "permissions": "allow".')
        return "no"
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question does not answer it.
    print("Allow it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().decode(errors="replace").strip() or "no"


def _after(error: Error, connection: SyncConnection, reply: Reply) -> Reply:
    """The turn with the state that the error left its task in."""
    task_id = reply.task_id or error.task_id
    if task_id and (error.unsent or isinstance(error, Timeout | OutcomeUnknown | QuestionClosed)):
        with suppress(Error):
            return replace(reply, task_id=task_id, state=connection.get(task_id).state)
    return replace(reply, state=State.FAILED)


def _cancel(connection: SyncConnection, stream: SyncStream, held_here: Callable[[], bool]) -> Reply:
    if stream.reply.task_id is None:
        next(stream, None)  # The first event has the id.
    reply = stream.reply
    stream.close()
    if reply.task_id is None or (reply.state in SETTLED and not (reply.question and held_here())):
        return reply
    try:
        after = connection.cancel(reply.task_id)
    except Error as error:
        warn(f"anya2a: not canceled: {error}")
        return reply
    warn(f"Task {after.task_id} is {after.state}.")
    return after
