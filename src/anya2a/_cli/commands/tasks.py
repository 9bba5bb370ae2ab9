"""The commands of `tasks`. They work on the log, whichever process wrote it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from anya2a._cli.commands import options, steps
from anya2a._cli.commands.hub import command_hub, connect_to, pass_hub
from anya2a._cli.output.text import one_line, warn, write, write_json, write_list

if TYPE_CHECKING:
    from anya2a._hub.hub import Hub
    from anya2a._hub.view import View
    from anya2a._model.stored import Record


@click.group(commands=[steps.tree, steps.retry, steps.check])
def tasks() -> None:
    """List, read, follow, cancel and retry the tasks in the log."""


@tasks.command("list")
@click.option("--agent", metavar="AGENT", help="Only this agent's.")
@options.context
@click.option("--state", metavar="S", help="Only tasks in this state.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, metavar="N", help="How many.")
@options.json
@pass_hub(agents=False)  # So it takes nothing over, and shows what has lost its process as interrupted.
async def list_tasks(
    hub: "Hub", agent: str | None, context: str | None, state: str | None, limit: int, json: bool
) -> None:
    """List tasks, newest first."""
    from anya2a._api.connection import as_state
    from anya2a._cli.output.display import state_word
    from anya2a._model import ids
    from anya2a._model.access import MACHINE_USER
    from anya2a._model.task import Query, Send
    from anya2a._wire.dialects.fields import write_time

    view, entries = hub.as_(MACHINE_USER), []
    query = Query(context_id=context, state=as_state(state), page_size=limit, history=0)
    for task in (await view.tasks(agent and _logged_id(agent)).list(query)).tasks:
        text = cast(Send, await view.event(await view.tasks().record(task.id), 1)).message.text
        at, now = task.status.timestamp, task.status.state
        if json:
            entry = {"taskId": task.id, "contextId": task.context_id, "agent": task.agent, "state": now}
            entries.append(entry | {"updated": at and write_time(at), "message": text})
        else:
            entry = {"id": task.id, "agent": ids.short(task.agent), "state": state_word(now)}
            updated = at and f"{at.astimezone():%Y-%m-%d %H:%M:%S}"
            entries.append(entry | {"updated": updated, "message": one_line(text, 40)})
    write_list(entries, ("id", "agent", "state", "updated", "message"), as_json=json, if_none="No tasks.")


@tasks.command()
@options.task_and_json
@options.save
@options.config_and_db
def get(task: str, json: bool, save: Path | None, config: Path | None, db: str | None) -> None:
    """Print a task as it stands."""
    from anya2a._cli.output import display

    causes: list[str | None] = []

    async def read_cause(view: "View", record: "Record") -> None:
        causes.append(await view.cause(record))

    with connect_to(task, command_hub(config, db), read_cause) as connection:
        reply = connection.get(task)
    if causes[0]:
        warn(causes[0].rstrip())
    if not json:
        warn(f"Task {reply.task_id} is {display.state_word(reply.state)}. Its context is {reply.context_id}.")
        question = reply.question if reply.question != reply.text else None
        for text in filter(None, (reply.text if reply.text != reply.reason else None, question)):
            write(text if text.endswith("\n") else f"{text}\n")
    display.conclude(reply, json, save)


@tasks.command()
@options.task_and_json
@options.save
@options.config_and_db
def watch(task: str, json: bool, save: Path | None, config: Path | None, db: str | None) -> None:
    """Print a task's answer from its beginning, and follow it to its end. Ctrl-C only stops watching."""
    from anya2a._cli.output import display, turn

    with connect_to(task, command_hub(config, db)) as connection:
        turn.follow(stream := connection.watch(task), json)
        sys.exit(display.conclude(stream.reply, json, save))


@tasks.command()
@options.task_and_json
@options.config_and_db
def cancel(task: str, json: bool, config: Path | None, db: str | None) -> None:
    """Cancel a task, whichever process is running it."""
    from anya2a._cli.output import display

    with connect_to(task, command_hub(config, db)) as connection:
        reply = connection.cancel(task)
    if json:
        write_json(display.as_object(reply))
    else:
        write(f"Task {reply.task_id} is {reply.state}. {one_line(display.why(reply))}".rstrip() + "\n")


def _logged_id(agent: str) -> str:
    """The id that the log has for an agent, which may no longer be in any config."""
    from anya2a._model import ids, persona
    from anya2a._wiring.words import remote_at

    if made := persona.ID.fullmatch(agent):
        return f"{persona.PROVIDER}/{made[1]}"
    name = remote.name if (remote := remote_at(agent)) else agent.replace("~", "/")
    return name if "/" in name else f"{name}/{ids.DEFAULT}"
