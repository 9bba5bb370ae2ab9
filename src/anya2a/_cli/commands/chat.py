"""`chat`: with one agent, or with an LLM that has agents as its tools."""

import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

import anya2a
from anya2a._cli.commands import options
from anya2a._cli.output.text import INTERRUPTED, NEEDS_INPUT, mute, one_line, warn, warn_of
from anya2a._model.errors import Error, QuestionClosed, TaskEnded, UsageError


@click.command()
@click.argument("agent", nargs=-1, help="A URL, an ARN or an id. With --model, any number; none means all configured.")
@click.option("--model", metavar="NAME", help="Talk to this LLM, with the agents as its tools.")
@click.option(
    "--model-url", metavar="URL", help="Its OpenAI-compatible endpoint. [env: OPENAI_BASE_URL, OPENAI_API_KEY]"
)
@click.option("--instructions", metavar="TEXT", help="Its system prompt.")
@options.context
@options.save
@options.connection
@options.config_and_db
def chat(agent: tuple[str, ...], model: str | None, context: str | None, save: Path | None, **settings: Any) -> None:
    """Hold a conversation. Ctrl-C cancels a turn, and Ctrl-D leaves."""
    of_model = {"base_url": settings.pop("model_url"), "instructions": settings.pop("instructions")}
    if model and context:
        raise UsageError("--context continues a chat with one agent, and cannot go with --model.")
    if model:
        sys.exit(_with_model(model, anya2a.Toolset(*agent, **settings), save, settings["allow_http"], **of_model))
    if len(agent) != 1 or any(of_model.values()):
        raise UsageError("Name one agent to chat with, or a model with --model.")
    sys.exit(_with_agent(agent[0], context, save, **settings))


def _with_agent(agent: str, context: str | None, folder: Path | None, **settings: Any) -> int:
    from anya2a._cli.output import turn

    task = question = None

    def say(line: str) -> int:
        nonlocal task, question, context
        stream = connection.stream(line, task=task, context=context, question=question)
        try:
            reply, status = turn.take(connection, stream, as_json=False, folder=folder)
        except QuestionClosed as error:
            task = question = None
            if isinstance(error, TaskEnded):
                error.message = error.advising("type your message again")
            raise
        task, question = reply.task_id if reply.question else None, reply.question_id
        context = reply.context_id or context
        return status

    with turn.connect(agent, None, context, **settings) as connection:
        status = _converse(f"Talking to {one_line(connection.card().name)}. Ctrl-C cancels a turn", say)
    if sys.stdin.isatty() and context:
        warn(f"Continue with --context {context}")
    return status


def _with_model(model: str, toolset: "anya2a.Toolset", folder: Path | None, allow_http: bool, **of_model: Any) -> int:
    """The event loop has a thread of its own, so that leases are renewed while the main thread waits for input."""
    from anya2a._api.loop import BackgroundLoop
    from anya2a._cli.output.steps import ModelTurns

    mute("turns")
    conversation = anya2a.Conversation(model, toolset=toolset, allow_http=allow_http, **of_model)
    stack = AsyncExitStack()
    loop = BackgroundLoop(stack.aclose)
    try:
        loop.run(stack.enter_async_context(conversation))
        with redirect_stdout(sys.stderr):
            loop.run(stack.enter_async_context(toolset))
        turns = ModelTurns(loop, conversation, folder)
        return _converse(f"Talking to {one_line(model)}. Ctrl-C ends a turn", turns.take)
    finally:
        loop.stop()


def _converse(greeting: str, say: Callable[[str], int]) -> int:
    """Say each line of stdin that is not blank. In a pipe, the exit status is that of the last turn that failed."""
    interactive, status, failure = sys.stdin.isatty(), 0, 0
    if interactive:
        warn(f"{greeting}, and Ctrl-D leaves.")
        with suppress(ImportError):
            import readline  # noqa: F401 - importing it gives input() editing and history.
    while (interactive or status != INTERRUPTED) and (line := _read_line(interactive)) is not None:
        try:
            with redirect_stdout(sys.stderr):
                status = say(line) if line.strip() else status
        except Error as error:
            status = warn_of(error)
        failure = failure if status in (0, NEEDS_INPUT) else status
    return 0 if interactive else failure or status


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
