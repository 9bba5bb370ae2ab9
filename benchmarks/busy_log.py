"""A log of many varied tasks, written straight to a SQLite file. Through the store it would take minutes.

One account has nearly all of them. One in ten failed, one in a hundred waits for an answer, and each has forty words
from a vocabulary of 20,000 whose frequencies follow Zipf's law. Conversations have four tasks.
"""

import itertools
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from anya2a._model.content import Artifact, Message, TextPart
from anya2a._model.task import ArtifactUpdate, Send, State, Status, StatusUpdate
from anya2a._store.database import connect
from anya2a._store.records import freeze, now_ms

OWNER, OTHER_OWNERS, AGENTS = "busy", 200, 4
#: The commonest first.
WORDS = [
    "".join(letters) for letters in itertools.islice(itertools.product(*["bdfgklmnprst", "aeiou"] * 3), 0, 200_000, 10)
]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
#: Milliseconds between tasks, so that 100,000 take 23 days.
_APART = 20_000
_COLUMNS = "id, owner, agent, context_id, name, phase, state, updated, started, saved"


class Ids(NamedTuple):
    task: str
    context: str
    name: str
    upstream: str


def fill(path: Path, count: int) -> Ids:
    """`OWNER` gets `count` tasks, and the others a tenth as many among them. Returns the ids of its oldest."""
    connect(path).close()
    chance, total, now = random.Random(0), count + count // 10, now_ms()
    tasks, events = [], []
    for number in range(total):
        at = now - (total - number) * _APART
        task_id = f"{at >> 16:08x}-{at & 0xFFFF:04x}-7000-8000-{number:012x}"
        owner = f"account{number // 11 % OTHER_OWNERS}" if number % 11 == 10 else OWNER
        [state] = chance.choices([State.COMPLETED, State.FAILED, State.INPUT_REQUIRED], [89, 10, 1])
        phase = "suspended" if state is State.INPUT_REQUIRED else "ended"
        saved = json.dumps({"task": f"upstream-{number}"}).encode()
        agent, context = f"a{number // 4 % AGENTS}/default", f"context-{number // 4}"
        name = None if number % 100 else f"name-{number}"
        tasks.append((task_id, owner, agent, context, name, phase, state.value, at, at - 250, saved))
        asked, said = (TextPart(" ".join(chance.choices(WORDS, cum_weights=_WEIGHTS, k=k))) for k in (10, 30))
        log = [Send(Message((asked,), "user")), ArtifactUpdate(Artifact("a", (said,))), StatusUpdate(Status(state))]
        events.append((task_id, len(log), at, b"[%b]" % b",".join(freeze(each)[1] for each in log)))
    with closing(sqlite3.connect(path)) as db, db:
        constants = "definition, project, depth, turn, opening, epoch"
        db.executemany(f"INSERT INTO tasks ({_COLUMNS}, {constants}) VALUES ({'?, ' * 10} '', 'p', 1, 1, 1, 1)", tasks)
        db.executemany("INSERT INTO events VALUES (?, ?, ?, 0, ?)", events)
        db.execute("INSERT INTO counts SELECT owner, agent, 0, count(*) FROM tasks GROUP BY owner, agent")
        db.execute("INSERT INTO audit SELECT id, started, owner, '', '', 'send', agent, id, owner, '', 1 FROM tasks")
    return Ids(tasks[0][0], "context-0", "name-0", "upstream-0")
