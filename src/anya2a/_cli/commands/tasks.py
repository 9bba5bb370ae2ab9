"""The commands of `tasks`. They work on the log, whichever process wrote it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from anya2a._cli.commands import options, steps
from anya2a._cli.commands.hub import command_hub, connect_to, logged_task, pass_hub
from anya2a._cli.output.text import one_line, warn, write, write_json, write_list
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._hub.hub import Hub
    from anya2a._hub.view import View
    from anya2a._model.stored import Record


@click.group(commands=[steps.tree, steps.retry, steps.check])
def tasks() -> None:
    """List, read, follow, cancel and retry the tasks in the log."""


@tasks.command("list")
@click.option("--agent", metavar="AGENT", help="Only this agent's.")
@click.option("--owner", metavar="NAME", help="This account's, in place of your own.")
@click.option("--all-owners", is_flag=True, help="Every account's, in the order that they were made.")
@options.context
@click.option("--state", metavar="S", help="Only tasks in this state.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, metavar="N", help="How many.")
@options.json
@pass_hub(agents=False)  # So it takes nothing over, and shows what has lost its process as interrupted.
async def list_tasks(
    hub: "Hub",
    agent: str | None,
    owner: str | None,
    all_owners: bool,
    context: str | None,
    state: str | None,
    limit: int,
    json: bool,
) -> None:
    """List tasks, newest first."""
    from anya2a._api.connection import as_state
    from anya2a._cli.output.display import state_word
    from anya2a._hub.events.stamps import as_time
    from anya2a._hub.tasks import Whose
    from anya2a._model import ids
    from anya2a._model.access import DATABASE_USER
    from anya2a._model.task import Query, Send, State
    from anya2a._wire.dialects.fields import write_time

    if owner and all_owners:
        raise UsageError("Give either --owner or --all-owners.")
    view, entries = hub.as_(DATABASE_USER), []
    query = Query(context_id=context, state=as_state(state), page_size=limit)
    whose = Whose.EVERYONES if all_owners else owner or Whose.OWN
    for record in (await view.tasks(agent and _logged_id(agent)).records(query, whose))[0]:
        text, at = cast(Send, await view.event(record, 1)).message.text, as_time(record.updated)
        now = State.UNKNOWN if view.is_interrupted(record) else record.state
        if json:
            entry = {"taskId": record.id, "contextId": record.context_id, "agent": record.agent, "state": now}
            entries.append(entry | {"updated": write_time(at), "message": text, "owner": record.owner})
        else:
            entry = {"id": record.id, "owner": record.owner, "agent": ids.short(record.agent), "state": state_word(now)}
            entries.append(entry | {"updated": f"{at.astimezone():%Y-%m-%d %H:%M:%S}", "message": one_line(text, 40)})
    columns = ("id", *(["owner"] if all_owners else []), "agent", "state", "updated", "message")
    write_list(entries, columns, as_json=json, if_none="No tasks.")


@tasks.command()
@options.task_and_json
@options.save
@options.config_and_db
def get(task: str, json: bool, save: Path | None, config: Path | None, db: str | None) -> None:
    """Print a task as it stands."""
    from anya2a._cli.output import display

    cause = retry = None

    async def read_failure(view: "View", record: "Record") -> None:
        nonlocal cause, retry
        cause, retry = await view.cause(record), await view.retries().retry_of(record)

    with connect_to(task, command_hub(config, db), read_failure) as connection:
        reply = connection.get(task)
    if cause:
        warn(cause.rstrip())
    if not json:
        warn(f"Task {reply.task_id} is {display.state_word(reply.state)}. Its context is {reply.context_id}.")
        question = reply.question if reply.question != reply.text else None
        for text in filter(None, (reply.text if reply.text != reply.reason else None, question)):
            write(text if text.endswith("\n") else f"{text}\n")
    display.conclude(reply, json, save)
    if retry:
        warn(f"It was retried as {retry}.")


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


@tasks.command()
@click.argument("task", metavar="ID", help="The task's id.")
@pass_hub(agents=False)
async def delete(hub: "Hub", task: str) -> None:
    """Remove a task that has ended, and those that it called."""
    view, record = await logged_task(hub, task)
    await view.tasks().delete(record.id)


def _logged_id(agent: str) -> str:
    from anya2a._model import ids
    from anya2a._wiring.words import remote_at

    return ids.whole(remote.name if (remote := remote_at(agent)) else agent)
