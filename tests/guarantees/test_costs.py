"""CPU, memory, bytes and threads grow no faster than the job. Each is compared with a wide margin."""

import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from anya2a._model.origin import ORIGIN
from anya2a._store.database import Database, connect
from tests.support import hubs
from tests.support.accounts import rpc
from tests.support.caller import fetch, open_url
from tests.support.configs import configure
from tests.support.deployments import STORES, TASK_LIMIT, Deployed, Job, function, new_database
from tests.support.fronts import chat
from tests.support.many import add_tasks
from tests.support.processes import eventually
from tests.support.site import Site

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads a process's costs from /proc")

MIB = 2**20


@pytest.fixture(scope="module")
def gateways(request, tmp_path_factory):
    providers = [function(name, "bulky") for name in ("rows", "tokens_as_statuses", "measures", "writes_and_idles")]

    def started(store):
        home = configure(tmp_path_factory.mktemp("costs"), *providers, webhookHosts=["127.0.0.1"])
        return Deployed(home, new_database(request, store, home))

    with started("sqlite") as sqlite, started("postgres") as postgres:
        yield {"sqlite": sqlite, "postgres": postgres}


def status_of(gateway, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1])


def cpu_ticks(gateway):
    return sum(map(int, Path(f"/proc/{gateway.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def test_a_chats_cpu_grows_with_the_number_of_data_parts(gateways):
    def cost(rows, times):
        before = cpu_ticks(gateways["sqlite"])
        for _ in range(times):
            assert chat(gateways["sqlite"], "rows", None, str(rows)).text.count('"row"') == rows
        return cpu_ticks(gateways["sqlite"]) - before

    cost(10, 1)
    assert cost(40_000, 1) < 2.5 * cost(1_000, 40)


def test_a_webhook_of_0_3_is_posted_bytes_that_grow_with_the_answer(gateways):
    async def take(request):
        return 204

    def posts(tokens):
        caller = gateways["sqlite"].caller("tokens_as_statuses", dialect="0.3")
        with Site(take) as receiver:
            params = caller.params([str(tokens)])
            params["configuration"]["pushNotificationConfig"] = {"url": receiver.url}
            assert "result" in rpc(caller.base, "message/send", params).json
            eventually(lambda: any(each.json["status"]["state"] == "completed" for each in receiver.seen[-1:]), 60)
        return receiver.seen

    few, many = posts(40), posts(400)
    assert sum(len(post.body) for post in many) < 20 * sum(len(post.body) for post in few)
    first, *_, late, last = [post.json for post in many]
    assert first["history"] and last["history"] and last["artifacts"][0]["parts"][0]["text"] == "The answer."
    assert late["status"]["message"]["parts"][0]["text"] == "token 399"
    assert not late.get("history") and not late.get("artifacts")


@pytest.mark.parametrize("store", STORES)
def test_a_listing_loads_nothing_that_it_leaves_out(gateways, store):
    for _ in range(20):
        assert gateways[store].caller("measures").send("x" * 5 * MIB).text == str(5 * MIB)
    with gateways[store].replica() as reader:  # The first has freed memory that it would use again.
        reader.caller("rows").list()
        before = status_of(reader, "VmHWM")
        assert len(reader.caller("measures").list(historyLength=0)["tasks"]) == 20
        assert (status_of(reader, "VmHWM") - before) // 1024 < 50


@pytest.mark.parametrize("store", STORES)
def test_idle_watchers_keep_no_copy_of_their_task(gateways, store):
    caller = gateways[store].caller("writes_and_idles")
    task = caller.send(str(5 * MIB), wait=False).id
    eventually(lambda: caller.get(task).say == "idle")
    with gateways[store].replica() as reader, ExitStack() as stack:

        def watch():
            connection, response = open_url(*reader.caller("writes_and_idles").request("subscribe", {"id": task}))
            stack.enter_context(closing(connection))
            assert len(next(line for line in response if line.startswith(b"data: "))) > 5 * MIB

        watch()
        before = status_of(reader, "VmRSS")
        for _ in range(40):
            watch()
        assert (status_of(reader, "VmRSS") - before) // 1024 < 80


def test_a_canceled_thread_counts_against_its_account_until_it_ends(tmp_path):
    configure(tmp_path, function("pays_in_a_thread"), limits={"tasks": TASK_LIMIT})
    with Deployed(tmp_path, tmp_path / "log.db") as gateway:
        caller, job = gateway.caller("pays_in_a_thread"), Job(tmp_path)

        def send():
            return fetch(*caller.request("send", caller.params([str(job)], wait=False)))

        before = status_of(gateway, "Threads")
        for started in range(1, 41):
            if (response := send()).status == 429:
                break
            job.wait_for(started)
            assert caller.cancel(response.json["result"]["task"]["id"]).state == "canceled"
        assert (len(job.notes), response.status) == (TASK_LIMIT, 429)
        assert status_of(gateway, "Threads") - before < 20
        job.release()
        eventually(lambda: send().status == 200, what="room for a new task")


async def test_a_history_takes_as_many_queries_however_many_turns_it_has(either_db, monkeypatch):
    reads, read = [], Database.read
    monkeypatch.setattr(Database, "read", lambda *args: reads.append(ORIGIN.get(None)) or read(*args))

    async def counts(turn):
        reads.clear()
        earlier = await turn.history()
        return f"{len(earlier)} {len(list(filter(None, reads)))}"

    async with hubs.opened(either_db, hubs.function(counts)) as tasks:
        said = [hubs.text_of(await tasks.send(hubs.say("count", context="one"))) for _ in range(30)]
    assert (said[1], said[-1]) == ("2 2", "58 2")


def test_retention_reads_only_the_tasks_that_it_removes(tmp_path):
    with closing(connect(tmp_path / "log.db")) as db:
        add_tasks(tmp_path / "log.db", 20_000, 10**9)
        steps = []
        db._db.set_progress_handler(lambda: steps.append(None), 100)
        which = {"agent": "a0/default", "project": "", "definition": None, "limit": 200}
        assert len(db.run("expired_tasks", {"before": 10**9 - 19_960_000, **which}).fetchall()) == 9
        assert len(db.run("all_agents_with_tasks", {}).fetchall()) == 4
    assert len(steps) < 20
