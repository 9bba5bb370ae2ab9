"""`serve --workers N`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.support.caller import Caller, Outcome, fetch, open_url
from tests.support.configs import configure, scripted
from tests.support.hubs import SCRIPTED
from tests.support.operator import Scrape, reload
from tests.support.processes import Gateway, alive, children, end, eventually, run_cli

WHO = """
import os, pathlib, time

async def agent(turn):
    if turn.text == "block":
        pathlib.Path("blocked").touch()
        time.sleep(600)
    return str(os.getpid())
"""


def who(name="who"):
    return {"type": "python", "name": name, "target": "who:agent"}


@pytest.fixture
def gateway(tmp_path):
    (tmp_path / "who.py").write_text(WHO)
    broken = {"type": "command", "name": "broken", "command": ["${NOT_SET}"]}
    with Gateway(configure(tmp_path, who(), scripted(), broken, drain=60), "--workers", "2") as gateway:
        yield gateway
        assert "Traceback" not in gateway.output


@contextmanager
def only(gateway, worker):
    """The other workers are paused, so this one takes each connection."""
    others = children(gateway.process.pid) - {worker}
    for each in others:
        os.kill(each, signal.SIGSTOP)
    try:
        yield
    finally:
        for each in others:
            os.kill(each, signal.SIGCONT)


def ask(gateway, worker, agent="who"):
    with only(gateway, worker):
        return Caller(gateway.base(agent), "1.0").send("hi")


def test_the_address_the_agents_and_the_console_are_announced_once(gateway):
    eventually(lambda: f"The console is at {gateway.url}console" in gateway.output)
    assert [gateway.output.count(each) for each in ("listening on", gateway.base("who"), "/console")] == [1, 1, 1]


def test_workers_share_a_port_their_tasks_and_their_metrics_and_are_replaced(gateway):
    first, second = children(gateway.process.pid)
    assert gateway.output.count("listening on") == gateway.output.count("NOT_SET") == 1
    tasks = [ask(gateway, worker) for worker in (first, first, second)]
    assert [task.text for task in tasks] == [str(first), str(first), str(second)]
    with only(gateway, second):
        assert Caller(gateway.base("who"), "0.3").get(tasks[0].id).text == str(first)
    eventually(lambda: Scrape(gateway)("anya2a_turns_total", agent="who") == 3)
    scrape = Scrape(gateway)
    assert {each.labels["worker"] for each in scrape.samples if each.name == "process_open_fds"} == {"0", "1"}

    os.kill(first, signal.SIGKILL)
    [third] = eventually(lambda: children(gateway.process.pid) - {first, second})
    assert ask(gateway, third).text == str(third)
    assert f"(process {first}) was ended by signal 9" in gateway.output
    assert gateway.output.count("listening on") == 1
    eventually(lambda: Scrape(gateway)("anya2a_turns_total", agent="who") == 4, what="totals that never fall")
    with only(gateway, third):
        assert Scrape(gateway)("anya2a_requests_total", front="a2a") == 5  # A stuck worker holds up no scrape.


def test_a_reload_reaches_every_worker_and_a_new_worker_gets_the_last_good_config(gateway, tmp_path):
    workers = children(gateway.process.pid)
    configure(tmp_path, who("renamed"))
    reload(gateway)
    for worker in workers:
        with only(gateway, worker):
            eventually(lambda: fetch(gateway.base("renamed")).status == 200)
            assert fetch(gateway.base("who")).status == 404
    (tmp_path / "agents.json").write_text("{")
    assert "not valid JSON" in reload(gateway)
    os.kill(min(workers), signal.SIGKILL)
    [new] = eventually(lambda: children(gateway.process.pid) - workers)
    assert ask(gateway, new, "renamed").text == str(new)


def test_sigterm_drains_every_worker(gateway, tmp_path):
    workers, streams = children(gateway.process.pid), []
    for worker in workers:
        with only(gateway, worker):
            streams.append(Caller(gateway.base("scripted"), "1.0").stream(f"hold {tmp_path / 'go'}"))
            # Until its first words are committed, or it could be paused while it holds the write lock.
            next(event for event in streams[-1] if event["is"] == "artifact")
    gateway.process.terminate()
    for worker in workers:
        with only(gateway, worker):
            eventually(lambda: fetch(f"{gateway.url}readyz").status == 503)
    (tmp_path / "go").touch()
    assert [Outcome(stream).text for stream in streams] == ["second"] * 2
    assert gateway.process.wait(60) == 0
    assert not any(map(alive, workers))


def test_no_worker_outlives_a_killed_parent_even_if_its_loop_is_stuck(gateway, tmp_path):
    workers = children(gateway.process.pid)
    try:
        caller = Caller(gateway.base("who"), "1.0")
        pool = ThreadPoolExecutor()
        blocked = pool.submit(caller.send, "block")
        eventually((tmp_path / "blocked").exists)
        gateway.kill()
        eventually(lambda: not any(map(alive, workers)), what="the end of the workers")
        assert isinstance(blocked.exception(), ConnectionError)
    finally:
        for each in workers:
            end(each)


def test_a_fault_at_the_start_is_told_once(tmp_path):
    (tmp_path / "other.db").write_text("This is not a database, and is long enough to show it." * 9)
    done = run_cli(configure(tmp_path, scripted()), "serve", "--workers", "2", "--port", "0", "--db", "other.db")
    alone = run_cli(tmp_path, "serve", "--port", "0", "--db", "other.db")
    assert (done.returncode, done.stdout, done.stderr) == (alone.returncode, "", alone.stderr)
    assert done.returncode and "other.db" in done.stderr


def test_any_worker_answers_an_mcp_client(tmp_path):
    def post(method, params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        connection, response = open_url(
            f"{gateway.url}mcp", "POST", body, {"Accept": "application/json, text/event-stream"}
        )
        with closing(connection):
            assert (response.status, response.headers["Mcp-Session-Id"]) == (200, None)
            return response.read().decode()

    with Gateway(tmp_path, f"a={SCRIPTED}", "--workers", "2") as gateway:
        post(
            "initialize",
            {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
        )
        for _ in range(10):
            assert "Which one?" in post(
                "tools/call", {"name": "send_message", "arguments": {"agent_id": "a", "message": "ask"}}
            )
