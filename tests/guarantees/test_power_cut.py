"""Whatever a caller was told is in the SQLite file after a power cut at any moment.

strace gives one order to the gateway's writes, flushes and replies. At each cut, the files are made again from what
had been flushed, and must hold all that had been written to a socket.
"""

import json
import re
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.configs import configure
from tests.support.deployments import Deployed
from tests.support.power import Power

pytestmark = pytest.mark.process

SHOP = """
import asyncio
import anya2a

def charge(task_id):
    with open("charges", "a") as file:
        file.write(f"charged {task_id}")

@anya2a.durable
async def shop(turn):
    for number in range(3):
        await turn.write(f"{number} ")
        await asyncio.sleep(0.02)
    await turn.ask("Pay?")
    await turn.once(charge, turn.task_id)
    return "paid"
"""
CALLERS, ROUNDS = 4, 4
SORTS = {"acceptance", "chunk", "question", "answer", "result", "once"}


def buy(caller):
    for number in range(ROUNDS):
        asked = caller.send("tea", streaming=True)
        assert caller.send("yes", task=asked.id, streaming=number % 2).text == "0 1 2 paid"


def told_in(data):
    """The sort, task and content of each thing that these bytes tell the world."""
    if data.startswith(b"charged "):
        yield "once", data.decode().split()[1], None
    for cursor, reply in re.findall(rb'(?:id: (\d+)\r?\ndata: )?(\{"jsonrpc".*)', data):
        [(kind, body)] = json.loads(reply)["result"].items()
        task_id, state = body.get("taskId") or body["id"], body.get("status", {}).get("state")
        if kind == "artifactUpdate":
            yield "chunk", task_id, (int(cursor), body["artifact"]["parts"][0]["text"])
        elif state == "TASK_STATE_INPUT_REQUIRED":
            yield "question", task_id, body["status"]["message"]["parts"][0]["text"]
        elif state == "TASK_STATE_COMPLETED":
            yield "result", task_id, None
        elif kind == "task":
            yield ("acceptance", task_id, "tea") if state == "TASK_STATE_SUBMITTED" else ("answer", task_id, "yes")


def held_in(path):
    """The same, for each thing that a log holds."""
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for task_id, last, body in db.execute(
            "SELECT task_id, last_event, body FROM events JOIN tasks ON id = task_id"
        ):
            events = json.loads(body)
            for number, event in enumerate(events, last - len(events) + 1):
                if event["type"] == "send":
                    yield "answer" if number > 1 else "acceptance", task_id, event["message"]["parts"][0]["text"]
                elif event["type"] == "artifact":
                    yield "chunk", task_id, (number, event["artifact"]["parts"][0]["text"])
                elif event["status"]["state"] == "input-required":
                    yield "question", task_id, event["status"]["message"]["parts"][0]["text"]
                elif event["status"]["state"] == "completed":
                    yield "result", task_id, None
        for task_id, body in db.execute("SELECT task_id, body FROM inbox WHERE kind = 'answer'"):
            yield "answer", task_id, json.loads(body)["message"]["parts"][0]["text"]
        for (task_id,) in db.execute("SELECT task_id FROM steps WHERE kind = 'once' AND state = 'begun'"):
            yield "once", task_id, None


def cut_the_power(home, **server):
    """How many of each sort were told and were lost, and how many cuts and states of the main file were tried."""
    (home / "app.py").write_text(SHOP)
    power = Power(home / "trace", "log.db", "log.db-wal")
    with Deployed(configure(home, **server), home / "log.db", "app:shop", prefix=power.prefix) as gateway:
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(buy, [gateway.caller("shop")] * CALLERS))
        assert gateway.stop() == 0
    told, lost, main_files = set(), set(), []
    for cut in power.cuts():
        told.update(each for data in cut.written for each in told_in(data))
        if told:
            cut.restore(home / "cut")
            lost |= told - set(held_in(home / "cut/log.db"))
            shutil.rmtree(home / "cut")
            main_files.append(hash(cut.files["log.db"]))
    return Counter(each[0] for each in told), Counter(each[0] for each in lost), len(main_files), len(set(main_files))


def test_whatever_a_caller_was_told_outlives_a_power_cut(tmp_path):
    told, lost, cuts, main_files = cut_the_power(tmp_path)
    assert not lost
    assert told.keys() == SORTS
    assert {told[sort] for sort in ("acceptance", "question", "result", "once")} == {CALLERS * ROUNDS}
    assert cuts > CALLERS * ROUNDS and main_files > 1  # So the cuts are on both sides of a checkpoint.


def test_a_power_cut_loses_some_of_each_sort_if_commits_do_not_wait_for_the_disk(tmp_path):
    assert cut_the_power(tmp_path, durability="process")[1].keys() == SORTS
