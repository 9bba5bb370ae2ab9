"""What PostgreSQL does only under load: replicas that need each other's locks, and plans that outlive a small table."""

import asyncio
import threading
from collections import Counter
from contextlib import closing
from functools import partial

import psycopg
import pytest

from anya2a._store.drivers.connector import PostgresUrl
from anya2a._store.drivers.postgres import Postgres
from tests.support.databases import sql
from tests.support.hubs import opened, say

TASKS = """
INSERT INTO tasks (id, owner, agent, context_id, definition, project, depth, phase, state, updated, started, turn,
                   opening, epoch)
SELECT md5(n::text), 'o', 'a', md5(n::text), 'd', 'p', 1, 'ended', 'completed', n, n, 1, 2, 1
FROM generate_series({}, {}) AS n
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = 'tasks'::regclass
"""
#: Those that run on a timer, or for every turn that is taken over, canceled or suspended.
FREQUENT = ["due_tasks", "signalled_tasks", "listed_tasks", "descendants", "context_tasks", "context_sizes"]
KEYS = {"holder": "h", "list": '["x"]', "id": "x", "root": "x", "context_id": "x", "owner": "o", "agent": "a"}


@pytest.fixture
def db(cluster):
    return PostgresUrl(cluster.database())


async def test_replicas_that_need_each_others_locks_commit_once_and_wait_for_no_deadlock_check(cluster, db):
    both_hold_one, met = threading.Barrier(2), threading.Event()

    def take(name, db):
        db.run("lock_name", {"name": name})
        db.run("add_to_count", {"owner": "o", "agent": name, "slot": 0, "tasks": 1})
        if not met.is_set():
            both_hold_one.wait(20)
            met.set()

    before = cluster.output.count("deadlock detected")
    async with opened(db) as one, opened(db) as two:
        orders = [(one, "a"), (one, "b"), (two, "b"), (two, "a")]
        await asyncio.gather(*(tasks.hub.log.database.write(partial(take, name)) for tasks, name in orders))
    assert sql(db, "SELECT agent, tasks FROM counts ORDER BY 1") == [("a", 2), ("b", 2)]
    assert cluster.output.count("deadlock detected") == before


async def test_a_backlog_is_committed_in_order_in_small_transactions(db):
    async with opened(db) as tasks:
        write = tasks.hub.log.database.write
        writes = [write(lambda db: db._db.execute("SELECT txid_current()").fetchone()[0]) for _ in range(200)]
        transactions = await asyncio.gather(*writes)
    assert transactions == sorted(transactions)
    assert 1 < max(Counter(transactions).values()) <= 32


async def test_a_claim_passes_over_a_task_that_another_replica_has_locked(db):
    async with opened(db) as tasks:
        log = tasks.hub.log
        record = await log.task((await tasks.send(say("hello"))).id)
        with psycopg.connect(db.url) as other:
            other.execute("SELECT 1 FROM anya2a.tasks FOR NO KEY UPDATE")
            assert await log.claim(record, record) is None
        assert await log.claim(record, record)


@pytest.mark.parametrize(("young", "analyzed"), [(0, False), (60, True), (2000, False)])
def test_a_plan_that_was_made_for_a_young_table_does_not_read_all_of_it_later(db, young, analyzed):
    with closing(Postgres(db, create=True)) as connector:
        sql(db, "ALTER TABLE tasks SET (autovacuum_enabled = off)")
        sql(db, TASKS.format(1, young) + ("; ANALYZE" if analyzed else ""))
        for query in FREQUENT * 7:  # The server settles on a plan after five runs.
            connector.run(query, KEYS).fetchall()
        sql(db, TASKS.format(young + 1, 3000))
        sql(db, "INSERT INTO inbox (task_id, kind) SELECT max(id), 'cancel' FROM tasks")
        read = {}
        with connector.whole(writing=False):
            for query in FREQUENT:
                [(before,)] = connector._db.execute(ROWS_READ)
                connector.run(query, KEYS).fetchall()
                read[query] = connector._db.execute(ROWS_READ).fetchone()[0] - before
    assert 0 < max(read.values()) < 10, read
