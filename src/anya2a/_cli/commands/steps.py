"""The commands of `tasks` that deal in steps: `tree`, `retry` and `check`."""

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

    results, made = dict(map(_given_result, result)), []

    async def start(view: "View", failed: "Record") -> None:
        record, unfinished = await view.retries().retry(failed, rerun, results)
        made.append(record.id)
        for each in unfinished:
            what = "raised an error" if each.state == "failed" else "was cut off, and may have acted"
            advice = f"--rerun {each.id} runs it, and --result {each.id}=JSON gives its result"
            warn(f"The once {each.name!r} {what}. It raises again in the new task. On a retry of that, {advice}.")
        warn(f"The new task is {record.id}. Any process that has its agent carries it on.")

    with redirect_stdout(sys.stderr), connect_to(task, command_hub(config, db, personas=True), start) as connection:
        if detach:
            reply = connection.get(made[0])
            return write_json(display.as_object(reply)) if json else write_lines(made)
        turn.follow(stream := connection.watch(made[0]), json)
        sys.exit(display.conclude(stream.reply, json, None))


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
