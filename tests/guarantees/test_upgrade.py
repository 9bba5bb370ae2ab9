"""A database that release 0.1.0 wrote, and was killed on, opens whole, and its tasks carry on."""

import json
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.accounts import SECRET, rpc
from tests.support.caller import Outcome, bearer, fetch
from tests.support.configs import configure, remote, scripted
from tests.support.databases import sql
from tests.support.deployments import STORES, Deployed, Job, function, holding, new_database, program, settled
from tests.support.fronts import chat
from tests.support.model import ScriptedModel
from tests.support.processes import ANYA2A, ROOT, eventually, missing, run_cli, scratch_env
from tests.support.shapes import Shapes
from tests.support.site import Site
from tests.support.unreliable import Redeployed

RELEASE = "d5a7527"
FORMAT = 2


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The environment in which the `anya2a` command is the release's."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run([program("git"), "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the commit {RELEASE}, which a shallow clone lacks")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return {"PYTHONPATH": str(folder / "src")}


def version_of(db):
    return sql(db, "PRAGMA user_version" if isinstance(db, Path) else "SELECT version FROM schema_version")[0][0]


def as_stored(gateway, name, key, task_id):
    return rpc(gateway.base(name), "GetTask", {"id": task_id}, key).json["result"]


class Receiver(Site):
    def __init__(self):
        self.down, self.taken = True, []
        super().__init__()

    async def handle(self, request):
        if self.down:
            return 503
        self.taken.append(request)
        return 204


def write_config(left):
    providers = [scripted(), *map(function, ("pays", "appends", "confirms")), remote(left.agent)]
    models = {"small": {"baseUrl": left.model.base_url, "name": "small"}}
    settings = {"auth": {"apiKeys": True}, "limits": {"requestsPerSecond": 1e6}, "webhookHosts": ["127.0.0.1"]}
    configure(left.home, *providers, models=models, **settings)


def leave_work(old, left):
    """Something of every kind that a database holds."""
    key = left.key = old.cli("keys", "create", "ann")
    left.revoked = old.cli("keys", "create", "bo", "--expires", "30d")
    [bos] = [each for each in json.loads(old.cli("keys", "list", "--json")) if each["owner"] == "bo"]
    old.cli("keys", "revoke", bos["id"])
    left.keys = old.cli("keys", "list", "--json")

    local, relay = old.caller("scripted", key), old.caller("remote", key)
    finished = [local.send(text, context="talk").id for text in ("hello", "count 300", "file a.txt", "fail")]
    finished.append(local.cancel(holding(local)).id)
    left.finished = {task: as_stored(old, "scripted", key, task) for task in finished}
    left.named = old.caller("scripted", key, dialect="0.1").send("by name").id
    left.relayed = relay.send("hello", context="relayed").id

    left.asked, left.asked_remotely = local.send("ask").id, relay.send("ask").id
    left.asking = local.send("wait-for-answer 600").id
    left.list, left.charge, left.payment = Job(left.home).release(), Job(left.home), Job(left.home)
    old.caller("appends", key).send(f"{left.list} a", context="list")
    left.chat = [str(left.charge), chat(old, "confirms", key, str(left.charge)).text]

    persona = {"name": "Mira", "instructions": "You sell maps."}
    left.persona = fetch(f"{old.url}api/personas", "POST", persona, bearer(key)).json["id"]
    left.model.add("Welcome.")
    old.caller(left.persona, key).send("Hello", context="shop")

    params = local.params(["count 3"])
    params["configuration"] = {"taskPushNotificationConfig": {"url": left.receiver.url, "token": "mark"}}
    left.announced = rpc(local.base, "SendMessage", params, key).json["result"]["task"]["id"]
    left.running, left.paying = holding(relay), holding(old.caller("pays", key), str(left.payment))
    left.listed = [task["id"] for task in local.list()["tasks"]]


@pytest.fixture(scope="module", params=STORES)
def left(request, tmp_path_factory, release):
    """What the release left, with today's gateway on it. That was first tried while the release still ran."""
    home = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        left = SimpleNamespace(home=home, db=new_database(request, request.param, home))
        left.agent, left.model, left.receiver = map(stack.enter_context, (Redeployed(), ScriptedModel(), Receiver()))
        write_config(left)
        with Deployed(home, left.db, env=release) as old:
            leave_work(old, left)
            left.too_early = run_cli(home, "keys", "create", "cy", "--db", left.db), version_of(left.db)
            assert old.caller("remote", left.key).get(left.running).state == "working"
        left.receiver.down = False
        left.gateway = stack.enter_context(Deployed(home, left.db))
        left.caller = lambda name, dialect="1.0": left.gateway.caller(name, left.key, dialect=dialect)
        yield left
        assert "Traceback" not in left.gateway.output


def test_it_is_migrated_only_once_the_release_has_stopped(left):
    refused, version = left.too_early
    assert (bool(refused.returncode), refused.stdout, version) == (True, "", 1)
    assert refused.stderr.startswith("anya2a: ")
    assert version_of(left.db) == FORMAT


def test_finished_tasks_read_as_they_did(left):
    caller = left.caller("scripted")
    assert {task: as_stored(left.gateway, "scripted", left.key, task) for task in left.finished} == left.finished
    listing = caller.list()
    assert ({task["id"] for task in listing["tasks"]}, listing["totalSize"]) == ({*left.listed}, len(left.listed))
    assert left.caller("remote").get(left.relayed).text == "hello"
    assert left.caller("scripted", "0.1").get(left.named).text == "by name"


def test_keys_are_as_they_were(left):
    statuses = [fetch(f"{left.gateway.url}api/agents", headers=bearer(key)).status for key in (left.key, left.revoked)]
    assert statuses == [200, 401]
    listed = json.loads(left.gateway.cli("keys", "list", "--json"))
    assert all(any(old.items() <= new.items() for new in listed) for old in json.loads(left.keys))


def test_conversations_go_on(left):
    assert left.caller("scripted").send("history", context="talk").text.startswith("user: hello | agent: hello | ")
    assert left.caller("appends").send(f"{left.list} b", context="list").text == "a b"
    left.caller("remote").send("again", context="relayed")
    assert left.agent.received[-1][2] == next(iter(left.agent.tasks.values())).context
    left.model.add("Two coins.")
    assert left.caller(left.persona).send("How much?", context="shop").text == "Two coins."
    said = [message["content"] for message in left.model.requests[-1]["messages"]]
    assert said == ["You sell maps.", "Hello", "Welcome.", "How much?"]


def test_open_questions_can_be_answered(left):
    assert left.caller("scripted").send("tea", task=left.asked).text == "You chose tea."
    assert left.caller("remote").send("tea", task=left.asked_remotely).text == "Let me see. You chose tea."
    assert chat(left.gateway, "confirms", left.key, *left.chat, "yes").text == "Charged: yes."
    assert left.charge.notes == ["charged yes"]


def test_pending_webhooks_are_delivered(left):
    def told():
        return Outcome(Shapes("1.0").read_event(post.json, True) for post in list(left.receiver.taken))

    eventually(lambda: told().state == "completed", 60, "the last post")
    assert (told().id, told().text) == (left.announced, "0 1 2 ")
    assert left.receiver.taken[-1].headers["X-A2A-Notification-Token"] == "mark"


def test_functions_that_were_cut_off_fail_and_are_not_run_again(left):
    paying = settled(left.caller("pays"), left.paying)
    asking = settled(left.caller("scripted"), left.asking, ["failed"])
    assert (paying.state, paying.text, left.payment.notes) == ("failed", "first ", ["paid"])
    assert "interrupted" in paying.say and "interrupted" in asking.say


def test_a_running_relay_goes_on_and_keeps_its_agent_when_that_moves(left):
    caller = left.caller("remote")
    left.agent.write("more ")
    eventually(lambda: caller.get(left.running).text == "first more ", what="the relay's resumption")
    left.gateway.stop()
    left.agent.move()
    left.agent.release()
    write_config(left)
    left.gateway.start()
    task = settled(caller, left.running, ["completed", "failed", "unknown"])
    assert (task.state, task.text, caller.get(left.relayed).text) == ("completed", "first more second", "hello")
    assert [parts for parts, _, _ in left.agent.received].count([("text", "hold")]) == 1


# A migration that is killed


def content_of(db):
    """The names of the tables and indexes, and the rows of format 1."""
    names = ("tasks", "events", "contexts", "counts", "webhooks", "personas", "api_keys")
    listing = "SELECT name FROM sqlite_master"
    listing = listing if isinstance(db, Path) else "SELECT relname FROM pg_class ORDER BY 1"
    return sql(db, listing), {name: sorted(sql(db, f"SELECT * FROM {name}"), key=repr) for name in names}


def started(home, *command):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=home, env=scratch_env(home, JWT_SECRET=SECRET), **quiet)


def kill_migration_of_file(home, db):
    """A rehearsal on a copy counts the migration's writes. Then strace kills it at the middle one."""

    def opened(path, *options):
        trace = path.with_name("trace")
        strace = [program("strace"), "-f", "-o", trace, "-P", f"{path}-wal", "-e", "trace=pwrite64", *options]
        with started(home, *strace, *ANYA2A, "tasks", "list", "--db", path) as process:
            return process.wait(60), trace.read_text().count("pwrite64(")

    (rehearsal := home / "rehearsal").mkdir()
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    status, writes = opened(Path(shutil.copy(db, rehearsal)))
    assert (status, version_of(rehearsal / db.name)) == (0, FORMAT)
    assert opened(db, "-e", f"inject=pwrite64:signal=KILL:when={writes // 2}")[0] == -signal.SIGKILL


def kill_migration_on_server(home, db):
    """It cannot record its version while we hold that row, so it is killed with its other changes made."""
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with psycopg.connect(db) as holder:
        holder.execute("SELECT version FROM anya2a.schema_version FOR UPDATE")
        with started(home, *ANYA2A, "tasks", "list", "--db", db) as process:
            try:
                eventually(lambda: process.poll() is not None or sql(db, waiting), what="the migration's last step")
                assert process.poll() is None, "nothing was migrated"
            finally:
                process.kill()


@pytest.mark.parametrize("store", STORES)
def test_a_migration_that_is_killed_loses_nothing_and_the_next_start_migrates(request, tmp_path, release, store):
    db = new_database(request, store, tmp_path)
    with Deployed(configure(tmp_path, scripted()), db, env=release) as old:
        caller = old.caller("scripted")
        tasks = {task.id: task.text for task in (caller.send(f"task {number}") for number in range(60))}
        asked = caller.send("ask").id
        old.stop()
    before = content_of(db)
    (kill_migration_of_file if store == "sqlite" else kill_migration_on_server)(tmp_path, db)
    assert (version_of(db), content_of(db)) == (1, before)
    with Deployed(tmp_path, db) as gateway:
        caller = gateway.caller("scripted")
        assert {task: caller.get(task).text for task in tasks} == tasks
        assert (caller.send("tea", task=asked).text, version_of(db)) == ("You chose tea.", FORMAT)
