"""`tasks list`, `get`, `watch` and `cancel`. They work on the log, whichever process wrote it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from anya2a._api.connection import Connection, ForCaller, as_state, for_everyone
from anya2a._api.sync import SyncConnection
from anya2a._cli.output import display
from anya2a._cli.output.files import prepare_folder
from anya2a._cli.output.text import one_line, warn, write, write_json, write_table
from anya2a._cli.talk import INTERRUPTED, follow
from anya2a._config.files import no_config
from anya2a._config.schema import A2AProvider
from anya2a._hub.hub import Hub
from anya2a._hub.scheduler import Options
from anya2a._hub.view import View
from anya2a._model import ids, persona
from anya2a._model.access import MACHINE_USER
from anya2a._model.content import Message, TextPart
from anya2a._model.hosts import is_url
from anya2a._model.task import Query, Send, Task
from anya2a._wire.dialects.fields import write_time
from anya2a._wiring.agents import source_of, sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import existing_database, open_hub
from anya2a._wiring.words import remote_at


def list_tasks(
    agent: str | None,
    context: str | None,
    state: str | None,
    limit: int,
    as_json: bool,
    config: Path | None,
    db: str | None,
) -> None:
    agent_id = agent and _logged_id(agent)
    query = Query(context, as_state(state), page_size=limit, history=0)
    load_config(config)  # Its .env may name the database.
    location = existing_database(db)

    async def read() -> tuple[Task, ...]:
        # With no agents, the hub takes nothing over, and shows what has lost its process as interrupted.
        async with open_hub(location, [], Options(recover=False)) as hub:
            view = hub.as_(MACHINE_USER)
            tasks = view.tasks(agent_id)
            return tuple([await with_first_message(view, task) for task in (await tasks.list(query)).tasks])

    async def with_first_message(view: View, task: Task) -> Task:
        record = await view.tasks().record(task.id)
        text = cast(Send, await view.event(record, 1)).message.text
        return replace(task, history=(Message((TextPart(text if as_json else one_line(text, 40)),)),))

    tasks = asyncio.run(read())
    if as_json:
        write_json([_summary(task) for task in tasks])
    elif tasks:
        write_table(("ID", "AGENT", "STATE", "UPDATED", "MESSAGE"), [_row(task) for task in tasks])
    else:
        warn("No tasks.")


def get(task_id: str, as_json: bool, folder: Path | None, config: Path | None, db: str | None) -> None:
    prepare_folder(folder)
    with _connect(task_id, config, db) as connection:
        reply = connection.get(task_id)
    if not as_json:
        warn(f"Task {reply.task_id} is {display.state_word(reply.state)}. Its context is {reply.context_id}.")
        question = reply.question if reply.question != reply.text else None
        for text in filter(None, (reply.text if reply.text != reply.reason else None, question)):
            write(text if text.endswith("\n") else f"{text}\n")
    display.conclude(reply, as_json, folder)


def watch(task_id: str, as_json: bool, folder: Path | None, config: Path | None, db: str | None) -> int:
    prepare_folder(folder)
    with _connect(task_id, config, db) as connection:
        stream = connection.watch(task_id)
        try:
            follow(stream, as_json)
        except KeyboardInterrupt:
            return INTERRUPTED
        return display.conclude(stream.reply, as_json, folder)


def cancel(task_id: str, as_json: bool, config: Path | None, db: str | None) -> None:
    with _connect(task_id, config, db) as connection:
        reply = connection.cancel(task_id)
    if as_json:
        write_json(display.as_object(reply))
    else:
        remark = reply.reason if reply.reason != f"The task is {reply.state}." else ""
        write(f"Task {reply.task_id} is {reply.state}. {one_line(remark or '')}".rstrip() + "\n")


def _logged_id(agent: str) -> str:
    """The id that the log has for an agent, which may no longer be in any config."""
    if made := persona.ID.fullmatch(agent):
        return f"{persona.PROVIDER}/{made[1]}"
    name = remote.name if (remote := remote_at(agent)) else agent.replace("~", "/")
    return name if "/" in name else f"{name}/{ids.DEFAULT}"


def _connect(task_id: str, config: Path | None, db: str | None) -> SyncConnection:
    logging.getLogger("anya2a.turns").setLevel(logging.ERROR)
    return SyncConnection(Connection(partial(_open, task_id, config, db), None))


@asynccontextmanager
async def _open(task_id: str, config: Path | None, db: str | None) -> AsyncIterator[ForCaller]:
    agents = sources_of(load_config(config))
    async with open_hub(await asyncio.to_thread(existing_database, db), agents, Options(recover=False)) as hub:
        await _learn_agent(hub, task_id)
        yield for_everyone(hub.as_(MACHINE_USER).tasks())


async def _learn_agent(hub: Hub, task_id: str) -> None:
    """An agent that was named by its URL alone is in no config, but the log has that URL."""
    record = await hub.log.task(task_id)
    if record and is_url(record.definition) and not hub.scheduler.agent_for(record):
        provider = A2AProvider(name=ids.short(record.agent), base_url=record.definition, allow_http=True)
        source = hub.agents.sources[provider.name] = source_of(provider, no_config())
        source.agents[record.agent].project = record.project


def _summary(task: Task) -> dict[str, object]:
    return {
        "taskId": task.id,
        "contextId": task.context_id,
        "agent": task.agent,
        "state": task.status.state,
        "updated": task.status.timestamp and write_time(task.status.timestamp),
        "message": task.history[0].text if task.history else "",
    }


def _row(task: Task) -> tuple[str, ...]:
    updated = f"{task.status.timestamp.astimezone():%Y-%m-%d %H:%M:%S}" if task.status.timestamp else ""
    message = one_line(task.history[0].text, 40) if task.history else ""
    return task.id, ids.short(task.agent), display.state_word(task.status.state), updated, message
