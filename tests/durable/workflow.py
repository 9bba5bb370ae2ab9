"""A workflow with every kind of step, and a program that kills it.

    python -m tests.durable.workflow DB FOLDER each|SEED

Each run of the workflow is a process, which is killed with SIGKILL at a commit, and then another until one finishes it.
They are forked, to spare their imports. Each run's findings are a line of JSON on stdout.
"""

import asyncio
import itertools
import json
import os
import random
import signal
import sys
import threading
import traceback
from pathlib import Path

import anya2a
from anya2a._model.task import SETTLED, TERMINAL, ArtifactUpdate, Query, StatusUpdate, Task
from anya2a._store.database import Database
from anya2a._wiring.hub import database_path
from tests.support import durable
from tests.support.hubs import say


def note(folder, what):
    with (Path(folder) / "effects").open("a") as file:
        file.write(f"{what}\n")
    if what == os.environ.get("DIE_IN"):
        os.kill(os.getpid(), signal.SIGKILL)
    return what


@anya2a.durable
async def flights(turn):
    await turn.status("working", "Looking.")
    return await turn.step(note, turn.text, "flight")


@anya2a.durable
def hotels(turn):
    stars = turn.ask("Stars?").text
    return f"{turn.step(note, turn.text, 'hotel')} {stars}"


@anya2a.durable
async def trip(turn):
    await turn.write("Plan: ")
    flight, hotel, weather = await asyncio.gather(
        turn.call("flights", turn.text),
        turn.call("hotels", turn.text, forward_questions=True),
        turn.step(note, turn.text, "sun"),
    )
    await turn.write(f"{flight.text}, {hotel.text}, {weather}.")
    await turn.save(context={"trips": turn.context_saved.get("trips", 0) + 1})
    answer = await turn.ask("Book?")
    try:
        await turn.once(note, turn.text, "charge")
    except anya2a.OutcomeUnknown:
        await turn.status("working", "The charge is in doubt.")
    await turn.sleep(0.02)
    return f"Trip {turn.context_saved['trips']}: {answer.text}."


async def visit(db, folder):
    """A caller that keeps its cursor, and sends each message again under its key."""
    seen = folder / "seen"
    async with durable.process(db, trip, flights=flights, hotels=hotels) as hub:
        task = await hub.tasks.send(say(str(folder), key=folder.name, wait=False))
        while True:
            cursor = max([2, *(json.loads(line)[0] for line in seen.read_text().splitlines())])
            async for event in hub.tasks.watch(task.id, after=cursor, until=SETTLED):
                if isinstance(event, StatusUpdate | ArtifactUpdate):
                    said = event.artifact if isinstance(event, ArtifactUpdate) else event.status.message
                    with seen.open("a") as file:
                        file.write(json.dumps([event.cursor, said.text if said else ""]) + "\n")
                assert not isinstance(event, Task) or event.cursor == cursor
            reply = await hub.agent.get(task.id)
            if reply.state in TERMINAL and cursor == (await hub.record(task.id)).head:
                break
            if reply.question:
                text, key = {"Stars?": "five", "Book?": "yes"}[reply.question], f"{folder.name}/{reply.question_id}"
                await hub.tasks.send(say(text, task.id, question=reply.question_id, key=key, wait=False))
                await asyncio.sleep(0.01)
        children = [(each.agent, each.state) for each in await hub.family(task.id)]
        mine = (await hub.tasks.list(Query(context_id=task.context_id))).total
    return {"state": reply.state, "text": reply.text, "children": sorted(children), "tasks": mine}


def die_at(commit):
    """Just after that commit, or for a negative number just before it. Those that only look or renew do not count."""
    plain, count = Database._commit, itertools.count(1)

    def committing(self, works):
        counts = any(not work.__qualname__.startswith(("_data_version", "_renewal")) for work in works)
        number = next(count) if counts else None
        if number == -commit:
            os.kill(os.getpid(), signal.SIGKILL)
        results = plain(self, works)
        if number == commit:
            os.kill(os.getpid(), signal.SIGKILL)
        return results

    Database._commit = committing


def run(db, folder, commit=None, seconds=None, step=""):
    """Whether the process was killed."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert os.WIFSIGNALED(status) or not status, "the workflow's process failed"
        return os.WIFSIGNALED(status)
    try:
        os.environ["DIE_IN"] = step
        if commit:
            die_at(commit)
        if seconds:
            threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL)).start()
        found = asyncio.run(asyncio.wait_for(visit(db, folder), 60))
        (folder / "found").write_text(json.dumps(found))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def report(db, folder, kills):
    folder.mkdir()
    (folder / "seen").touch()
    killed = sum(1 for _ in itertools.takewhile(lambda kill: run(db, folder, **kill), [*kills, {}]))
    found = json.loads((folder / "found").read_text())
    seen = [json.loads(line)[1] for line in (folder / "seen").read_text().splitlines()]
    effects = (folder / "effects").read_text().split()
    print(json.dumps(found | {"killed": killed, "seen": list(filter(None, seen)), "effects": effects}), flush=True)
    return killed


def main(db, folder, how):
    import anya2a._backends.function.running
    import anya2a._store.drivers.postgres  # noqa: F401

    db, folder, durable.LEASE = database_path(db), Path(folder), 0.2
    if how == "each":
        # Commits are grouped differently in each run, so counting them may pass over this place.
        report(db, folder / "charge", [{"step": "charge"}])
        for commit in itertools.count(1):
            if not report(db, folder / str(commit), [{"commit": commit}]):
                return
    chance = random.Random(how)
    for number in range(8):
        kills = [{"commit": chance.choice([-1, 1]) * chance.randint(2, 12)} for _ in range(2)]
        kills += [{"seconds": chance.uniform(0.02, 0.35)} for _ in range(2)]
        report(db, folder / str(number), chance.sample(kills, 4))


if __name__ == "__main__":
    main(*sys.argv[1:])
