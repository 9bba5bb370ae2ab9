"""A log that an earlier release wrote still opens whole, and `db copy` moves it whole."""

import re
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

import anya2a
from anya2a import State
from anya2a._model.task import Query
from anya2a._store.copy import copy
from anya2a._store.database import connect
from anya2a._store.drivers.connector import PostgresUrl
from anya2a._store.scripts import migrations, named_queries, tables
from tests.support.configs import configure, scripted
from tests.support.databases import PASSWORD, sql
from tests.support.deployments import Deployed
from tests.support.flushes import Flushes
from tests.support.hubs import function, opened, say, tasks_of, text_of
from tests.support.processes import ROOT, run_cli


@pytest.fixture
def old(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((ROOT / "tests/data/log-1.sql").read_text("utf-8"))
    return tmp_path / "old.db"


def rows(db):
    return {table: sorted(sql(db, f"SELECT * FROM {table}"), key=repr) for table in tables()}


def test_the_sample_has_a_row_in_every_table_of_format_1(old):
    names = {name for (name,) in sql(old, "SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert names == set(re.findall(r"CREATE TABLE (\w+)", migrations(named_queries("sqlite"))[0]))
    assert all(sql(old, f"SELECT * FROM {name}") for name in names)


@pytest.mark.parametrize("moved", [False, True])
async def test_format_1_opens_whole(old, moved, request):
    db = old
    if moved:
        copy(old, db := PostgresUrl(request.getfixturevalue("cluster").database()))
    async with opened(db) as tasks:
        log, whole = tasks.hub.log, await tasks.get("whole")
        text, data, file, link = [artifact.parts[0] for artifact in whole.artifacts]
        assert (text.text, data.data, link.url[-5:]) == ("Grüße, world", {"n": 12345678901234567890}, "a.pdf")
        assert file == anya2a.FilePart(b"\0\xff", filename="two.bin", media_type="application/octet-stream")
        assert [each.text for each in await tasks.history("talk")] == ["everything", "Grüße, world", "message", "Hello"]
        assert await log.saved((await log.admissions.chat_links("digest"))[0].task_id) == b'{"task":"theirs"}'
        assert (await tasks.list(Query())).total == 4
        assert (await tasks_of(tasks.hub, "a", "ann").get("failed")).status.message.text == "quota spent"

        [delivery], [stored] = await log.webhooks.due(9, 9), await log.personas.of("ann")
        assert (delivery.webhook.url, delivery.webhook.credentials) == ("https://example.com/hook", "not-a-secret")
        assert (stored.persona.name, stored.persona.skills[0].description) == ("Innkeeper", "Lets rooms.")
        key = await log.keys.find("a key for the tests")
        assert (key.owner, key.groups, key.state(log.now())) == ("ann", (), "active")

        assert text_of(await tasks.send(say("red", task="asked"))) == "You chose red."
        *_, last = [event async for event in tasks.watch("running")]
        assert (last.status.state, text_of(await tasks.get("running"))) == (State.FAILED, "first ")

    async with opened(db, function(lambda turn: turn.context_saved["context"])) as tasks:
        assert text_of(await tasks.send(say("What did you save?", context="talk"))) == "their context"


def test_a_copy_there_and_back_changes_no_row(old, cluster, tmp_path):
    sql(old, "INSERT INTO contexts VALUES ('a' || char(0, 1, 9, 10) || '\\N', 'ann', 'a', '', x'005c')")
    connect(old).close()
    sql(old, "INSERT INTO inbox VALUES ('task', 'answer', '3', x'7b7d')")
    sql(old, "INSERT INTO sends VALUES ('digest', 'fingerprint', 'task', NULL)")
    sql(old, "INSERT INTO steps VALUES ('task', 1, 'key', 'step', 'plan', 'done', 5, x'7b7d', NULL, 1, 6)")
    sql(old, "INSERT INTO audit VALUES ('id', 1, 'ann', 'key', '', 'send', 'a', 'task', 'ann', '', 1)")
    sql(old, "INSERT INTO words VALUES (1, 'task', 'completed 5 0', 'some words')")
    before, url = rows(old), cluster.database()
    assert all(before.values())
    done = run_cli(tmp_path, "db", "copy", old, url)
    assert done.stdout.splitlines() == [f"{table}: {len(each)}" for table, each in before.items()]
    assert run_cli(tmp_path, "db", "copy", url, "back.db").returncode == 0
    assert rows(tmp_path / "back.db") == rows(old) == before


def test_a_copy_that_cannot_be_whole_changes_nothing(old, cluster, tmp_path):
    used, empty = cluster.database(), cluster.database()
    run_cli(tmp_path, "keys", "create", "ann", "--db", used)
    before = rows(used)
    sql(old, "UPDATE api_keys SET created = 'not a number'")
    for source, target, why in [
        (old, used, "is not empty"),
        (used, used, "is not empty"),
        (old, old, "is not empty"),
        ("absent.db", empty, "There is no database"),
        (empty, "new.db", "holds no log"),
        ("", empty, "Name both"),
        (old, empty, "not a number"),
    ]:
        done = run_cli(tmp_path, "db", "copy", source, target)
        assert (done.returncode > 0, why in done.stderr, PASSWORD in done.stderr) == (True, True, False), done.stderr
    assert rows(used) == before
    assert not any(rows(empty).values())
    assert [path.name for path in tmp_path.glob("*.db")] == ["old.db"]


def test_a_copy_holds_few_rows_at_once(old, cluster, tmp_path):
    numbers = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)"
    sql(old, f"{numbers} INSERT INTO events SELECT 'large', i, 0, 1, zeroblob(100000) FROM n")
    url = PostgresUrl(cluster.database())
    tracemalloc.start()
    try:
        assert copy(old, url) == copy(url, tmp_path / "back.db")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000  # The rows have five times that.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("server", "flushed"), [({}, True), ({"durability": "process"}, False)])
def test_each_commit_is_flushed_unless_the_config_says_otherwise(tmp_path, server, flushed):
    flushes, sends = Flushes(tmp_path / "trace"), 20
    with Deployed(configure(tmp_path, scripted(), **server), tmp_path / "log.db", prefix=flushes.prefix) as gateway:
        caller, before = gateway.caller("scripted"), flushes.count
        assert [caller.send("hi").text for _ in range(sends)] == ["hi"] * sends
        # A checkpoint flushes under either setting, so the count need not be 0.
        assert (flushes.count - before >= sends) is flushed
