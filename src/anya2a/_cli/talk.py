"""`send` and `chat`."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path

from msgspec.structs import replace

from anya2a._api.sync import SyncConnection, SyncStream
from anya2a._cli.output import display
from anya2a._cli.output.files import prepare_folder
from anya2a._cli.output.text import exit_status, one_line, warn, write_json
from anya2a._model.answer import Reply
from anya2a._model.content import Content
from anya2a._model.errors import Error, OutcomeUnknown, QuestionClosed, TaskNotFound, Timeout, UsageError
from anya2a._model.limits import MAX_REQUEST, MIB
from anya2a._model.task import SETTLED, State
from anya2a._tools.results import answer_text
from anya2a._wiring.connect import Settings, open_connection
from anya2a._wiring.words import remote_at

INTERRUPTED = 130


def send(
    agent: str,
    settings: Settings,
    text: str,
    files: list[Path],
    task: str | None,
    context: str | None,
    as_json: bool,
    folder: Path | None,
    key: str | None,
    question: str | None,
) -> int:
    text = _read_stdin() if text == "-" else text
    content: list[Content] = [*([text] if text.strip() else []), *files]
    if not content:
        raise UsageError("The message is empty.")
    prepare_folder(folder)
    with redirect_stdout(sys.stderr), _connect(agent, settings, task) as connection:
        reply, status = _turn(
            connection, content, task, context, as_json, folder, key, question, settles_approvals=True
        )
    if reply.question and not as_json:
        if reply.question_id:
            warn(f"With --question {reply.question_id}, an answer can reach no later question.")
        warn(f"Answer with --task {reply.task_id}")
    return status


def chat(agent: str, settings: Settings, context: str | None, folder: Path | None) -> int:
    prepare_folder(folder)
    interactive = sys.stdin.isatty()
    with _connect(agent, settings, None) as connection:
        card = connection.card()
        if interactive:
            warn(f"Talking to {one_line(card.name)}. Ctrl-C cancels a turn, and Ctrl-D leaves.")
        task, question, status, failure = None, None, 0, 0
        for line in typed_lines(interactive):
            try:
                with redirect_stdout(sys.stderr):
                    reply, status = _turn(connection, [line], task, context, False, folder, question=question)
            except Error as error:
                warn(f"anya2a: {error}")
                failure = exit_status(error)
                if isinstance(error, QuestionClosed):
                    task = question = None
                continue
            failure = status if status == 1 else failure
            if status == INTERRUPTED and not interactive:
                return status
            task, context = reply.task_id if reply.question else None, reply.context_id or context
            question = reply.question_id
    if interactive and context:
        warn(f"Continue with --context {context}")
    return 0 if interactive else failure or status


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


def _connect(agent: str, settings: Settings, task: str | None) -> SyncConnection:
    # A failed turn is told to the user directly, so the hub's own line about it would say it twice.
    logging.getLogger("anya2a.turns").setLevel(logging.ERROR)
    connection = SyncConnection(open_connection(agent, settings, logged=True, recover=False))
    if task and remote_at(agent):
        try:
            connection.get(task)
        except TaskNotFound:  # Not from our log, so it is one of the agent's own ids.
            connection.close()
            return SyncConnection(open_connection(agent, settings, logged=False, recover=False))
    return connection


def _turn(
    connection: SyncConnection,
    content: list[Content],
    task: str | None,
    context: str | None,
    as_json: bool,
    folder: Path | None,
    key: str | None = None,
    question: str | None = None,
    settles_approvals: bool = False,
) -> tuple[Reply, int]:
    def held_here() -> bool:
        """A request for approval would not outlive this process, so no later command could answer it."""
        return settles_approvals and connection.capabilities().approvals

    stream, earlier = (
        connection.stream(*content, task=task, context=context, question=question, idempotency_key=key),
        [],
    )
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
        if as_json:
            write_json(display.as_object(_after(error, connection, stream.reply), error))
        raise
    reply = replace(stream.reply, text="\n".join(filter(None, [*earlier, stream.reply.text])))
    return reply, display.conclude(reply, as_json, folder, arrived)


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


def _read_stdin() -> str:
    raw = sys.stdin.buffer.read(MAX_REQUEST + 1)
    if len(raw) > MAX_REQUEST:
        raise UsageError(f"The message is over the limit of {MAX_REQUEST // MIB} MiB.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("stdin is not UTF-8 text. To send other content, use --file.") from None


def typed_lines(interactive: bool) -> Iterator[str]:
    """The lines of stdin that are not blank."""
    if interactive:
        with suppress(ImportError):
            import readline  # noqa: F401 - importing it gives input() editing and history.
    while (line := _read_line(interactive)) is not None:
        if line.strip():
            yield line


def _read_line(interactive: bool) -> str | None:
    try:
        return input("> " if interactive else "").removeprefix("\ufeff").removesuffix("\r")
    except UnicodeDecodeError:
        raise UsageError("stdin is not UTF-8 text.") from None
    except (EOFError, KeyboardInterrupt) as ending:
        if interactive:
            warn("")
        # As in a shell, Ctrl-C at the prompt only drops the line.
        return "" if interactive and isinstance(ending, KeyboardInterrupt) else None
