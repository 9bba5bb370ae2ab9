"""The commands of `tasks` that deal in steps: `tree`, `retry` and `check`."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anya2a._cli.commands import options
from anya2a._cli.commands.hub import command_hub, connect_to, logged_task, pass_hub
from anya2a._cli.output.text import FAILED, warn, write_json, write_lines, write_list
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._hub.hub import Hub
    from anya2a._hub.view import View
    from anya2a._model.stored import Record


@click.command()
@options.task_and_json
@pass_hub(agents=False)
async def tree(hub: "Hub", task: str, json: bool) -> None:
    """Show a task's children and steps, with their states, times and usage."""
    from anya2a._cli.output.tree import as_object, lines_of

    view, record = await logged_task(hub, task)
    root = await view.tree(record)
    if json:
        write_json(as_object(root))
    else:
        write_lines(lines_of(root, view.now()))


@click.command()
@options.task_and_json
@click.option("--rerun", multiple=True, metavar="ONCE", help="Run this once again, by its name or its id. Repeatable.")
@click.option("--result", multiple=True, metavar="ONCE=JSON", help="Take this as the once's result. Repeatable.")
@click.option("--detach", is_flag=True, help="Print the new task's id, and leave it to a gateway.")
@options.config_and_db
def retry(
    task: str,
    json: bool,
    rerun: tuple[str, ...],
    result: tuple[str, ...],
    detach: bool,
    config: Path | None,
    db: str | None,
) -> None:
    """Start a new task from a durable one that failed, with its finished steps and children kept, and follow it."""
    from anya2a._cli.output import display, turn
    from anya2a._hub.retry import Undecided, fate_of
    from anya2a._model.access import LOCAL

    results, flags, made = dict(map(_given_result, result)), _as_flags(config, db), []

    async def start(view: "View", failed: "Record") -> None:
        try:
            record, unfinished = await view.retries().retry(failed, rerun, results)
        except Undecided as error:
            raise UsageError(error.advice(flags)) from None
        made.append(record)
        for each in unfinished:
            advice = f"--rerun {each.id} runs it, and --result {each.id}=JSON gives its result"
            warn(f"The once {each.name!r} {fate_of(each)}. It raises in the new task. On a retry of that, {advice}.")
        warn(f"The new task is {record.id}. Any process that has its agent carries it on.")

    with redirect_stdout(sys.stderr), connect_to(task, command_hub(config, db, personas=True), start) as connection:
        [new] = made
        if detach:
            return write_json(display.as_object(connection.get(new.id))) if json else write_lines([new.id])
        turn.follow(stream := connection.watch(new.id), json)
        status = display.conclude(stream.reply, json, None)
    if stream.reply.question and not json:
        if new.owner == LOCAL:
            turn.say_how_to_answer(stream.reply, f"anya2a send AGENT ANSWER{flags} ")
        else:
            warn(f"Only the account {new.owner} can answer, in a message to the task {new.id}.")
    sys.exit(status)


def _as_flags(config: Path | None, db: str | None) -> str:
    """For a command that is suggested. A URL may hold a password, so it is not repeated."""
    given = {"--config": config, "--db": "URL" if db and "://" in db else db}
    return "".join(f" {flag} {shlex.quote(str(value))}" for flag, value in given.items() if value)


def _given_result(text: str) -> tuple[str, object]:
    from anya2a._model import exact

    name, _, value = text.partition("=")
    try:
        return name, exact.loads(value.encode())
    except ValueError:
        raise UsageError("""Write --result as ONCE=JSON, with text in quotes: --result 'charge="ch_12"'.""") from None


@click.command()
@click.argument(
    "what", nargs=-1, metavar="[[NAME=]WHAT]...", help="Functions as for serve, besides the config's and the log's."
)
@options.json
@pass_hub(personas=True)
async def check(hub: "Hub", what: tuple[str, ...], json: bool) -> None:
    """Replay every waiting task against the code at hand, running no step, and name those that it would break."""
    from anya2a._wiring.check import check_tasks

    with redirect_stdout(sys.stderr):
        found = await check_tasks(hub, what)
    entries = [
        {"id": record.id, "agent": record.agent.removesuffix("/default"), "fault": why} for record, why in found.broken
    ]
    if json:
        write_json({"checked": found.checked, "broken": entries, "notChecked": found.skipped})
    else:
        write_list(entries, ("id", "agent", "fault"), as_json=False, if_none="No task would break.")
        warn(f"Tasks checked: {found.checked}.")
        for agent, count in found.skipped.items():
            warn(f"Tasks not checked, for want of their code: {count}. Name it, as in {agent}=module:function.")
    sys.exit(FAILED if entries else 0)
