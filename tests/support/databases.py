"""A throwaway PostgreSQL cluster on loopback, and SQL on either kind of database."""

import glob
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg

from anya2a._store.drivers.connector import PostgresUrl
from tests.support.processes import eventually, free_port, missing
from tests.support.quick import announce_process

PASSWORD = "hunter2-of-the-tests"


class Cluster:
    """With `fsync` off it still survives a crash of its own processes, which is all that tests do to it."""

    def __init__(self, fsync=False):
        announce_process()
        initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        if not initdb:
            missing("PostgreSQL's initdb")
        self._programs, self._fsync = Path(initdb).resolve().parent, fsync
        self._folder = Path(tempfile.mkdtemp(prefix="anya2a-postgres-"))
        self._options = {"cwd": self._folder, "env": {"PATH": os.environ["PATH"]}, "stdin": subprocess.DEVNULL}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._options |= {"user": 65534, "group": 65534, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, 65534, 65534)
        flags = "-D data -U anya2a -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([initdb, *flags.split()], check=True, capture_output=True, **self._options)
        self.port, self._names = free_port(), itertools.count()
        self.start()

    def url(self, name):
        return f"postgresql://anya2a:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def database(self, options=""):
        """The URL of a new, empty database."""
        name = f"log{next(self._names)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        flags = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync={self._fsync}"
        with (self._folder / "output.log").open("ab") as log:
            command = [self._programs / "postgres", *flags.split()]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._options)
        eventually(self._answers, 90, "the start of PostgreSQL")

    def _answers(self):
        assert self._process.poll() is None, self.output
        try:
            return sql(self.url("postgres"), "SELECT 1")
        except psycopg.OperationalError:
            return None

    @property
    def output(self):
        return (self._folder / "output.log").read_text(errors="replace")

    def stop(self, crash=False):
        """A crash ends every process at once, and the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.stop(crash=True)
        shutil.rmtree(self._folder)


def sql(db, statement):
    """The rows of a statement on a file or a URL."""
    if isinstance(db, Path):
        with closing(sqlite3.connect(db)) as connection, connection:
            return connection.execute(statement).fetchall()
    url = db.url if isinstance(db, PostgresUrl) else db
    with psycopg.connect(url, autocommit=True, options="-c search_path=anya2a") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
