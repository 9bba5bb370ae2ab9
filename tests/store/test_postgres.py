"""What only a database across a network can do: go away, lose a reply, and need a password."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, suppress

import psycopg
import pytest

from anya2a import State, UsageError
from anya2a._model.errors import StorageError
from anya2a._model.fold import fold
from anya2a._model.task import Query
from anya2a._store.drivers import postgres, postgres_queries
from anya2a._store.drivers.connector import PostgresUrl
from anya2a._wiring.hub import database_path
from tests.support.caller import Caller, fetch
from tests.support.databases import PASSWORD, Cluster, sql
from tests.support.hubs import ECHO, begun, ended, opened, say, text_of
from tests.support.processes import ANYA2A, Server, eventually, run_cli, scratch_env
from tests.support.standin import counted


@pytest.fixture
def db(cluster):
    return PostgresUrl(cluster.database())


def test_postgresql_can_parse_every_query_as_it_is_rewritten(cluster):
    verbs = ("SELECT", "INSERT", "UPDATE", "DELETE", "WITH")
    queries = {name: text for name, (text, _) in postgres_queries._NUMBERED.items() if text.startswith(verbs)}
    with psycopg.connect(cluster.database(), autocommit=True) as db:
        states = {
            name: db.pgconn.prepare(b"", text.encode()).error_field(psycopg.pq.DiagnosticField.SQLSTATE)
            for name, text in (queries | {"planted": "SELECT 1 NOT = 2"}).items()
        }
    assert len(queries) > 100 and [name for name, state in states.items() if state == b"42601"] == ["planted"]


@asynccontextmanager
async def lossy(cluster, db, cuts):
    """The database behind a proxy. At each COMMIT, `cuts` may give "request" or "reply" as the one that is lost."""

    async def serve(reader, writer):
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", cluster.port)
        doomed = False

        async def forward():
            nonlocal doomed
            while data := await reader.read(65536):
                cut = next(cuts, None) if b"COMMIT\0" in data else None
                if cut == "request":
                    return
                doomed = cut == "reply"
                their_writer.write(data)

        async def back():
            while (data := await their_reader.read(65536)) and not doomed:
                writer.write(data)

        ways = [asyncio.create_task(forward()), asyncio.create_task(back())]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        for each in ways:
            each.cancel()
        writer.close()
        their_writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        yield PostgresUrl(db.url.replace(f":{cluster.port}/", f":{proxy.sockets[0].getsockname()[1]}/"))


@pytest.mark.parametrize("lost", ["request", "reply"])
async def test_a_commit_of_unknown_outcome_is_neither_lost_nor_repeated(cluster, db, lost):
    plan = [None, None, *[lost, None, lost, lost, None] * 3]  # The first two commits only look at the schema.
    cuts = iter(plan)
    async with lossy(cluster, db, cuts) as proxied, opened(proxied) as tasks:
        for number in range(1, 6):
            opening, *updates = [event async for event in tasks.stream(say("count 10 0.02"))]
            assert [update.cursor for update in updates] == list(range(3, 3 + len(updates)))
            for task in (fold(updates, opening), await tasks.get(opening.id)):
                assert (task.status.state, text_of(task)) == (State.COMPLETED, counted(10))
            assert (await tasks.list(Query())).total == number
    assert list(cuts) == []
    assert sql(db, "SELECT count(*) FROM tasks") == [(5,)]


async def test_a_turn_outlasts_an_outage_in_which_new_messages_are_refused(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(postgres, "PATIENCE", 0.5)
    with Cluster() as cluster:
        async with opened(PostgresUrl(cluster.database())) as tasks:
            task_id = await begun(tasks, f"hold {tmp_path / 'gate'}")
            await asyncio.to_thread(cluster.stop, crash=True)
            (tmp_path / "gate").touch()
            for call in (tasks.send(say("hi")), tasks.get(task_id)):
                with pytest.raises(StorageError, match="Cannot use the database postgresql://127") as error:
                    await call
                assert PASSWORD not in str(error.value) + caplog.text
            await asyncio.to_thread(cluster.start)
            assert text_of(await ended(tasks, task_id)) == "first second"
            assert (await tasks.list(Query())).total == 1


async def test_a_process_paused_in_a_transaction_loses_its_locks_and_commits_once(db, tmp_path):
    program = f"""
import os, signal, sys
from anya2a._store.drivers.connector import PostgresUrl
from anya2a._store.database import connect
pauses = [signal.SIGSTOP]
def work(db):
    db.run("lock_task", {{"id": sys.argv[1]}})
    db.run("add_to_count", {{"owner": "paused", "agent": "a", "slot": 0, "tasks": 1}})
    while pauses:
        print(flush=True)
        os.kill(os.getpid(), pauses.pop())
connect(PostgresUrl({db.url!r})).commit([work])
"""
    async with opened(db) as tasks:
        task = await tasks.send(say("ask"))
        command = [sys.executable, "-c", program, task.id]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=scratch_env(tmp_path)) as paused:
            try:
                assert await asyncio.to_thread(paused.stdout.readline)
                assert (await tasks.cancel(task.id)).status.state is State.CANCELED
            finally:
                paused.send_signal(signal.SIGCONT)
    assert (paused.returncode, sql(db, "SELECT tasks FROM counts WHERE owner = 'paused'")) == (0, [(1,)])


async def test_many_can_create_the_schema_at_once_beside_other_tables(db):
    sql(db, "CREATE TABLE public.tasks (theirs TEXT)")

    async def use():
        async with opened(db) as tasks:
            return text_of(await tasks.send(say("hi")))

    assert await asyncio.gather(*(use() for _ in range(5))) == ["hi"] * 5
    assert sql(db, "SELECT * FROM public.tasks") == sql(db, "SELECT * FROM commits") == []


async def test_a_database_that_is_not_ours_to_read_is_refused_and_left_alone(cluster, db):
    async with opened(db):
        sql(db, "UPDATE schema_version SET version = 99")
    other, latin = cluster.database(), cluster.database("TEMPLATE template0 ENCODING 'LATIN1'")
    sql(other, "CREATE SCHEMA anya2a; CREATE TABLE anya2a.theirs (x TEXT)")
    for url, why in {db.url: "newer anya2a.*99", other: "another program", latin: "encoding LATIN1"}.items():
        before = sql(url, "SELECT count(*) FROM pg_class")
        with pytest.raises(UsageError, match=why):
            async with opened(PostgresUrl(url)):
                pass
        assert sql(url, "SELECT count(*) FROM pg_class") == before


async def test_commits_wait_for_the_disk_even_where_the_server_would_not(db):
    sql(db, f"ALTER DATABASE {db.url.rpartition('/')[2]} SET synchronous_commit = off")
    async with opened(db) as tasks:
        # The server notes the setting as each transaction that wrote an event commits.
        spy = """
            CREATE TABLE public.commits_seen (setting TEXT);
            CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO public.commits_seen VALUES (current_setting('synchronous_commit'));
                RETURN NULL;
            END $$;
            CREATE CONSTRAINT TRIGGER note AFTER INSERT ON events INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION public.note()"""
        sql(db, spy)
        assert text_of(await tasks.send(say("hi"))) == "hi"
    assert sql(db, "SHOW synchronous_commit") == [("off",)]
    assert sql(db, "SELECT DISTINCT setting FROM public.commits_seen") == [("on",)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://anya2a:SECRET@{server}/postgres",
        "postgres://anya2a@{server}/postgres?password=SECRET",
        "postgresql://anya2a:a@SECRET@{server}/postgres",
        "postgresql://anya2a:a/SECRET@{server}/postgres",
        "postgresql://anya2a:1/SECRET@{server}/postgres",
        "postgresql://anya2a:SECRET%zz@{server}/postgres",
        "postgresql://anya2a:SECRET%ff@{server}/postgres",
        "postgresql://anya2a@{server}/postgres?password=a&SECRET",
        "postgresql://anya2a:SECRET@{server}/postgres?sslmode=perhaps",
        "postgresql://anya2a:SECRET@{server}/postgres?connect_timeout=soon",
        "postgresql://anya2a:SECRET/postgres",
        "postgresql:/anya2a:SECRET@{server}/postgres",
        "postgresql+psycopg://anya2a:SECRET@{server}/postgres",
        "user=anya2a password=SECRET",
    ],
)
async def test_no_refusal_shows_the_password(cluster, url):
    with pytest.raises(UsageError) as error:
        async with opened(database_path(url.format(server=f"127.0.0.1:{cluster.port}"))):
            pass
    assert "SECRET" not in f"{error.value} {error.value.__cause__}"


def test_readiness_is_answered_promptly_in_an_outage(tmp_path):
    with (
        Cluster() as cluster,
        Server([*ANYA2A, "serve", ECHO, "--port", 0, "--db", cluster.database()], tmp_path) as gateway,
    ):
        cluster.stop(crash=True)
        for _ in range(2):
            began = time.monotonic()
            assert fetch(f"{gateway.url}readyz").status == 503
            assert time.monotonic() - began < 3
        cluster.start()
        eventually(lambda: fetch(f"{gateway.url}readyz").status == 200)


def test_a_gateway_that_starts_in_an_outage_waits(tmp_path):
    with Cluster() as cluster, ExitStack() as stack:
        url = cluster.database()
        cluster.stop()
        alone, workers, stopped, mistaken = (
            stack.enter_context(Server([*ANYA2A, "serve", ECHO, "--port", 0, "--db", db, *flags], tmp_path))
            for db, *flags in ([url], [url, "--workers", 2], [url], [url.replace(PASSWORD, "wrong")])
        )
        for gateway in (alone, workers):
            statuses = [fetch(gateway.url + path).status for path in ("healthz", "readyz", "api/agents")]
            assert [*statuses, fetch(f"{gateway.url}jsonrpc", "POST", {}).status] == [200, 503, 503, 503]
        assert stopped.stop() == 0
        cluster.start()
        for gateway in (alone, workers):
            eventually(lambda gateway=gateway: "The console is at" in gateway.output)
            assert fetch(f"{gateway.url}readyz").status == 200
            assert Caller(gateway.url, "1.0").send("hi").state == "completed"
            assert PASSWORD not in gateway.output and "Traceback" not in gateway.output
        assert mistaken.process.wait(10) == 2
        assert run_cli(tmp_path, "serve", ECHO, "--port", 0, "--db", cluster.url("absent")).returncode == 2


def test_the_commands_and_a_gateway_share_a_url(db, tmp_path):
    env = {"ANYA2A_DB": db.url}
    with Server([*ANYA2A, "serve", ECHO, "--port", 0], tmp_path, env) as gateway:
        task = Caller(gateway.url, "1.0").send("hello")
        assert (
            json.loads(run_cli(tmp_path, "tasks", "get", task.id, "--json", "--db", db.url).stdout)["text"] == "hello"
        )
        assert fetch(f"{gateway.url}rest/tasks/a%00b").status in (400, 404)
        assert fetch(f"{gateway.url}rest/tasks?pageToken=1_%00").status == 200
        assert gateway.stop() == 0
        assert PASSWORD not in gateway.output
    assert run_cli(tmp_path, "keys", "create", "ann", env=env).returncode == 0
    assert sql(db, "SELECT owner FROM api_keys") == [("ann",)]
    refused = run_cli(tmp_path, "install", "cursor", "--print", env=env)
    assert (refused.returncode, refused.stdout, "~/.pgpass" in refused.stderr) == (2, "", True)


def test_the_driver_loads_only_when_used_and_its_absence_is_explained(tmp_path):
    program = "import sys; sys.modules['psycopg'] = None; from anya2a._cli.main import main; main()"
    for db, status in (("log.db", 0), ("postgresql://127.0.0.1:1/x", 2)):
        command = [sys.executable, "-c", program, "keys", "create", "ann", "--db", db]
        done = subprocess.run(command, env=scratch_env(tmp_path), capture_output=True, text=True)
        assert (done.returncode, "anya2a[postgres]" in done.stderr) == (status, status == 2)
