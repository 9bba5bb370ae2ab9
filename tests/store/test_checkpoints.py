"""SQLite's WAL-reset bug needs a checkpoint that overlaps another connection's commit, so none may."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from anya2a._store.database import connect

MIB = 1024 * 1024

WRITER = """
import sys
from pathlib import Path
from anya2a._store.database import connect

db = connect(Path(sys.argv[1]), flush=False)
for number in range(200):
    db.commit([lambda db: db.fill("filler", [(bytes(65536),)])])
db.close()
"""


@pytest.fixture
def path(tmp_path):
    connect(tmp_path / "log.db").close()
    with closing(sqlite3.connect(tmp_path / "log.db")) as db:
        db.execute("CREATE TABLE filler (body BLOB)")
    return tmp_path / "log.db"


def write(db, size):
    return db.commit([lambda db: db.fill("filler", [(bytes(size),)])])


def wal_size(path):
    return path.with_name("log.db-wal").stat().st_size


def test_pages_reach_the_file_only_while_no_other_connection_can_write(path, monkeypatch):
    real, checkpoints = sqlite3.connect, []

    def on_statement(statement):
        if "wal_checkpoint" in statement:
            try:
                rival.executescript("BEGIN IMMEDIATE; ROLLBACK")
                checkpoints.append("open to writers")
            except sqlite3.OperationalError as error:
                checkpoints.append(error.sqlite_errorname)

    def traced(*arguments, **keywords):
        db = real(*arguments, **keywords)
        db.set_trace_callback(on_statement)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    with closing(real(path, timeout=0)) as rival, closing(connect(path, flush=False)) as db:
        for _ in range(20):
            size, seen = path.stat().st_size, len(checkpoints)
            write(db, MIB)
            assert (path.stat().st_size > size) == (len(checkpoints) > seen)  # SQLite made none of its own.
            assert wal_size(path) < 6 * MIB
        assert checkpoints == ["SQLITE_BUSY"] * 5

        size = path.stat().st_size
        with closing(connect(path, flush=False)) as other:
            write(other, MIB)
        assert path.stat().st_size == size  # Nor does closing make one, while another connection is open.


def test_a_long_read_delays_checkpoints_and_no_commit(path):
    with closing(connect(path, flush=False)) as db, closing(connect(path)) as reader:
        with reader.whole(writing=False):
            assert list(reader.scan("filler")) == []
            assert [write(db, MIB) for _ in range(8)] == [[1]] * 8
            assert wal_size(path) > 8 * MIB
        for _ in range(2):
            write(db, 1)
        assert wal_size(path) == 4 * MIB


def test_processes_that_write_and_checkpoint_at_once_lose_nothing(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("SELECT * FROM filler").fetchall()
        writers = [subprocess.Popen([sys.executable, "-c", WRITER, path]) for _ in range(3)]
        assert [each.wait() for each in writers] == [0] * 3
        assert path.stat().st_size > 4 * MIB
        assert db.execute("SELECT count(*) FROM filler").fetchall() == [(600,)]
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
